"""One HTML page about a tuning run, which needs no other file, no script and no network."""

import html
from collections.abc import Sequence

from tilewright.dialects.context import mlir_context
from tilewright.errors import ScheduleError
from tilewright.printable import counted, printable
from tilewright.schedule import Schedule, Trace
from tilewright.schedule.defaults import apply_default_rules
from tilewright.targets import Target
from tilewright.tuning.progress import TaskProgress, TuneResult
from tilewright.tuning.table import COLUMNS, by_share, cells, summary

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Tilewright tuning report</title>
<style>
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 70em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .6em; text-align: right; border-bottom: 1px solid #8884; white-space: nowrap }
tr > :nth-child(-n+2) { text-align: left; white-space: normal }
pre { overflow-x: auto; padding: .8em; background: #8881 }
svg { max-width: 100%; font-size: 12px } svg text { fill: currentColor }
.axes { fill: none; stroke: #888 } .curve { fill: none; stroke: #2f7ed8; stroke-width: 2 }
</style>
<h1>Tuning report</h1>
"""
_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 520, 170, 50, 12, 36


def report_html(result: TuneResult, target: Target) -> str:
    tasks = by_share(result)
    threads = f", with {counted(result.threads, 'thread')}" * (target.gpu is None)
    parts = [_HEAD, f"<p>For {_text(result.target)}{threads}.</p>"]
    parts += [f"<p>{_text(line)}</p>" for line in summary(result)]
    parts += [_curve(_overall(result), "seconds")]
    parts += ["<table><tr>", *(f"<th>{name}</th>" for name in COLUMNS), "</tr>"]
    for number, task in enumerate(tasks):
        name, *rest = map(_text, cells(task))
        parts += [
            f'<tr><td><a href="#task{number}">{name}</a></td>',
            *(f"<td>{c}</td>" for c in rest),
            "</tr>",
        ]
    parts += ["</table>", *(_section(number, task, target) for number, task in enumerate(tasks)), "</html>\n"]
    return "\n".join(parts)


def _section(number: int, progress: TaskProgress, target: Target) -> str:
    task = progress.task
    samples = "; ".join(", ".join(f"{name} = {n}" for name, n in sizes.items()) for sizes in task.sizes)
    facts = [task.source, ", ".join(f"{each.role} {each.type}" for each in task.args_info), samples]
    points = [(trials, gain) for _, trials, gain in progress.history] + [(progress.trials, progress.gain)]
    title = "The default schedule" if progress.trace is None else "The tuned schedule"
    return "\n".join(
        [
            f'<h2 id="task{number}">{_text(task.name)}</h2>',
            *(f"<p>{_text(fact)}</p>" for fact in facts if fact),
            _curve(points, "trials") if progress.history else "",
            f"<details{' open' * (progress.trace is not None)}><summary>{title}</summary>",
            f"<pre>{chr(10).join(map(_text, _trace_lines(progress, target)))}</pre></details>",
        ]
    )


def _trace_lines(progress: TaskProgress, target: Target) -> list[str]:
    sch = Schedule(progress.task.mod)
    try:
        if progress.trace is None:
            with mlir_context():
                apply_default_rules(sch, "main", target)
        else:
            Trace.apply_json_to_schedule(progress.trace, sch)
    except ScheduleError as error:
        return [str(error)]
    return sch.trace.simplified().as_python()


def _overall(result: TuneResult) -> list[tuple[float, float]]:
    """The kernels' combined gain after each batch."""
    events = sorted((when, k, gain) for k, task in enumerate(result.tasks) for when, _, gain in task.history)
    gains, points = [1.0 if task.history else task.gain for task in result.tasks], []
    for when, changed, gain in events:
        gains[changed] = gain
        points.append((when, 1 / sum(task.share / g for task, g in zip(result.tasks, gains, strict=True))))
    return [*points, (result.seconds, result.gain)]


def _curve(points: Sequence[tuple[float, float]], unit: str) -> str:
    """Steps of the gain, from 1x."""
    end, top = max(points[-1][0], 1), max(1.05, *(gain for _, gain in points))
    floor, right = _HEIGHT - _BOTTOM, _WIDTH - 10
    steps = "".join(
        f"H{_LEFT + (right - _LEFT) * x / end:.1f}V{floor - (floor - _TOP) * (max(y, 1) - 1) / (top - 1):.1f}"
        for x, y in points
    )
    labels = [
        (_LEFT - 6, _TOP + 4, "end", f"{top:.2f}x"),
        (_LEFT - 6, floor + 4, "end", "1.00x"),
        (_LEFT, floor + 18, "middle", "0"),
        (right, floor + 18, "end", f"{end:.0f}"),
        ((_LEFT + right) // 2, floor + 24, "middle", unit),
    ]
    return (
        f'<svg width="{_WIDTH}" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="gain over {unit}">'
        f'<path class="axes" d="M{_LEFT} {_TOP}V{floor}H{right}"/>'
        f'<path class="curve" d="M{_LEFT} {floor}{steps}"/>'
        + "".join(f'<text x="{x}" y="{y}" text-anchor="{side}">{text}</text>' for x, y, side, text in labels)
        + "</svg>"
    )


def _text(text: str) -> str:
    return html.escape(printable(text))
