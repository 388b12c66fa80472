"""The tables that a query can name: `log`, which is the target that it runs on, and the job's other targets."""

import re
from collections.abc import Sequence

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from shardmill.errors import suggestion
from shardmill.query.errors import SqlProblem

LOG = ""
"""What `target_of` gives for the target that the query runs on."""


class TableNames:
    def __init__(self, own: str = "", others: Sequence[str] = ()) -> None:
        self._targets = {**{name: name for name in others}, own or "log": LOG, "log": LOG}
        longest_first = sorted(self._targets, key=len, reverse=True)
        self._name = re.compile(rf"(?:{'|'.join(map(re.escape, longest_first))})(?![\w-]|\s*\()", re.IGNORECASE)

    def as_identifiers(self, tokens: Sequence[Token], sql: str) -> list[Token]:
        """Make one token of each target's name after FROM or JOIN, so that `web-log` and `all` need no quotes."""
        found: list[Token] = []
        for token in tokens:
            if found and token.start <= found[-1].end and found[-1].token_type is TokenType.IDENTIFIER:
                continue
            is_table = found and found[-1].token_type in (TokenType.FROM, TokenType.JOIN)
            if is_table and (name := self._name.match(sql, token.start)):
                column = token.col + name.end() - 1 - token.end
                token = Token(TokenType.IDENTIFIER, name[0], token.line, column, token.start, name.end() - 1)
            found.append(token)
        return found

    def resolve(self, table: exp.Table) -> None:
        """Note which target a table is, or raise if it is none."""
        name = table.name if isinstance(table.this, exp.Identifier) and not table.db else ""
        alike = [each for each in self._targets if each.lower() == name.lower()]
        if not alike or table.args.get("joins"):
            hint = suggestion(name, self._targets) or f"; a query reads only {', '.join(map(repr, self._targets))}"
            raise SqlProblem(f"there is no table {table.sql('presto')[:60]}{hint}", table)
        table.meta["target"] = self._targets[name if name in alike else alike[0]]


def target_of(table: exp.Table) -> str:
    return str(table.meta.get("target", LOG))
