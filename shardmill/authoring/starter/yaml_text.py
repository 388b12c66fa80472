"""Writes YAML that is easy to read and edit."""

import re
from typing import Any

import yaml


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Line breaks other than \n survive only in double quotes.
        style = '"' if re.search("[\x85\u2028\u2029]", data) else "|" if "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style or ("'" if "\\" in data else None))

    def analyze_scalar(self, scalar: str) -> Any:
        """Allow tabs, which stack traces have, in block style. PyYAML would switch to one long quoted string."""
        analysis = super().analyze_scalar(scalar)
        if not scalar.startswith("\t"):  # Other YAML parsers would read a leading tab as indentation.
            analysis.allow_block = super().analyze_scalar(scalar.replace("\t", " ")).allow_block
        return analysis


_Dumper.add_representer(str, _Dumper.represent_str)


def as_yaml(content: object, *, one_line: bool = False) -> str:
    return yaml.dump(
        content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30, default_flow_style=one_line
    )
