"""The instructions that turn a whole log message into the event's fields."""

from shardmill.core.syslog import FIELDS, parse_syslog, parse_syslog_column
from shardmill.rules.functions.json_merge import merging
from shardmill.rules.ir import plan
from shardmill.rules.spl.instructions import InstructionCall, instruction, note_capture, note_extraction
from shardmill.rules.spl.stages import ROUTE, Pipeline


@instruction(
    "parse-syslog [-prefix='s'] [-mode='m'] f",
    "* | parse-syslog message | project severity, host, program, message",
    {"message": "<38>Mar  2 10:00:04 web1 sshd[812]: Connection closed"},
    {"severity": "info", "host": "web1", "program": "sshd", "message": "Connection closed"},
)
def parse_syslog_instruction(use: InstructionCall, pipeline: Pipeline) -> None:
    """Parse a syslog message of RFC 3164 or RFC 5424 into the fields that the DSL's `e_syslog` gives.

    Text that begins with neither a priority nor a time is a miss. The vendor has no such instruction.
    """
    source, mode, protected = use.tokens.name().text, use.mode, pipeline.protected
    names = [None if (name := use.text("prefix") + part) in protected else name for part in FIELDS]
    if source not in protected:
        pipeline.stages.append(
            plan.Capture(use.site, source, parse_syslog, names, mode, find_in_column=parse_syslog_column)
        )
        note_capture(use, pipeline, source, parse_syslog, names)


@instruction(
    "merge-json [-prefix='s'] [-mode='m'] f",
    "* | merge-json j | project-away j",
    {"j": '{"level": "warn", "path": "/cart"}'},
    {"level": "warn", "path": "/cart"},
)
def merge_json_instruction(use: InstructionCall, pipeline: Pipeline) -> None:
    """Make a field of each member of a JSON object, as `format: jsonl` does. Any other text is a miss.

    Unlike with `parse-json`, values reach the target with their JSON types. The vendor has no such instruction.
    """
    source, mode, protected = use.tokens.name().text, use.mode, pipeline.protected
    if source not in protected:
        extract, syntax = merging(source, use.text("prefix"), mode, False, protected)
        members = plan.Apply(use.site, extract, [plan.Given("subject")])
        learned = syntax if pipeline.shortcuts else None
        pipeline.stages.append(plan.Extract(members, plan.Constant(mode), plan.Read(source), learned))
        note_extraction(use, pipeline, source, extract)
        pipeline.forget(ROUTE)
