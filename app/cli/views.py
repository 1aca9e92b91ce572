"""Runs and episodes, drawn for a terminal."""

from collections.abc import Iterable

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn

from app.cli.console import err, inert, say, say_json, say_table
from engine import events
from engine.config import RunConfig, flatten
from engine.episode import Episode
from engine.paths import adapter_dir, run_dir
from engine.planning.preflight import Check
from engine.report import Report
from engine.wording import duration, message_text, option_text, scoreboard_table, spent


def progress_bars() -> Progress:
    name, note = (TextColumn(text, markup=False) for text in ("{task.description:<12}", "{task.fields[note]}"))
    return Progress(name, BarColumn(), MofNCompleteColumn(), note, console=err, disable=not err.is_terminal)


class RunView:
    """Listens to a run: bars on a terminal, and a line now and then in a log file."""

    def __init__(self, bars: Progress) -> None:
        self.bars = bars
        self.tasks: dict[str, TaskID] = {}
        self.latest = ""
        self.quarter: tuple[str, int] | None = None

    def __call__(self, _: str, event: events.Event) -> None:
        match event:
            case events.Progress(phase, done, total, left) if phase != "gate":
                name = events.PHASE_NAMES[phase]
                if phase not in self.tasks:
                    self.tasks[phase], self.latest = self.bars.add_task(name, total=total, note=""), ""
                note = f"{self.latest}  about {duration(left)} left" if left and done < total else self.latest
                self.bars.update(self.tasks[phase], completed=done, note=note)
                if self.bars.disable and self.quarter != (phase, 4 * done // total):
                    self.quarter = (phase, 4 * done // total)
                    err.print(f"{name} {done}/{total} {note}".rstrip(), soft_wrap=True)
            case events.Downloading(done, total):
                if "download" not in self.tasks:
                    self.tasks["download"] = self.bars.add_task("Download", total=total // 10**6, note="MB")
                self.bars.update(self.tasks["download"], completed=done // 10**6)
            case events.Measured(stage, _, values):
                shown = ("reward", "success") if stage == "rl" else ("loss",)
                self.latest = " ".join(f"{key} {values[key]:.3f}" for key in shown if key in values) or self.latest
            case events.Logged(text, notice):
                err.print(inert(text), style="yellow" if notice else "", soft_wrap=True)


def show_report(report: Report, as_json: bool) -> None:
    if as_json:
        return say_json(report)
    say(f"Run {report.id}: {report.name}, with {report.model}", "bold")
    say(f"{spent(report)}\n")
    if report.scoreboard:
        say_table(*scoreboard_table(report.scoreboard))
        say()
    if report.status == "finished":
        say(report.gate.reason, "bold")
        if report.gate.released:
            say(f"Its adapter is in {adapter_dir(run_dir(report.id), report.gate.released)}")
    elif report.status == "failed":
        say(f"{report.error}\nUnless its settings are the cause, continue it with: hone resume {report.id}")
    elif report.status != "running":
        say(f"Continue it with: hone resume {report.id}")
    return None


def show_episode(title: str, episode: Episode) -> None:
    say(title, "bold")
    for message in episode.messages:
        if message.role != "system":
            say(f"  {message.role:<10}" + message_text(message).replace("\n", "\n" + " " * 12))
    for note in episode.notes:
        say(f"  {note}", "yellow")
    for score in episode.outcome.scores if episode.outcome else ():
        say(
            f"  {score.value * score.weight:<+10.2f}{score.name}: {score.reason}", "green" if score.value > 0 else "red"
        )
    say(f"  {episode.failure}\n" if episode.failure else "")


def show_options(config: RunConfig) -> None:
    say_table(["Option", "Value"], [[key, option_text(value)] for key, value in flatten(config.model_dump()).items()])
    say()


def show_checks(checks: Iterable[Check]) -> None:
    say_table(["Check", "Result", "Detail"], [[check.name, check.status, check.detail] for check in checks])
