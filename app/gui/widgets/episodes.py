"""Episodes to read: one, or several side by side."""

from collections.abc import Sequence

from PySide6.QtWidgets import QFrame, QLabel, QScrollArea, QTextBrowser

from app.gui.theme import colours
from app.gui.widgets.basics import column, having, holder, label, row
from engine.episode import Episode, Message
from engine.pages import episode_html

NARROWEST = 240


class EpisodeView(QTextBrowser):
    def __init__(self, name: str, hint: str = "") -> None:
        super().__init__()
        having(self, accessibleName=name, objectName="reader", openLinks=False, placeholderText=hint)
        self.document().setDocumentMargin(12)

    def show_episode(self, messages: Sequence[Message], episode: Episode | None, **parts: bool) -> None:
        self.setHtml(episode_html(messages, episode, colours(), **parts))


class SideBySide(QScrollArea):
    def __init__(self, name: str) -> None:
        super().__init__()
        having(self, accessibleName=name, widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        self.columns: list[tuple[QFrame, QLabel, EpisodeView]] = []
        self._row = row()
        self.setWidget(holder(self._row))

    def arrange(self, titles: Sequence[str], hint: str = "") -> list[EpisodeView]:
        """An empty view under each title."""
        while len(self.columns) < len(titles):
            heading, view = label(bold=True), EpisodeView("Episode")
            self.columns.append((holder(column(heading, view, spacing=4)), heading, view))
            self.columns[-1][0].setMinimumWidth(NARROWEST)
            self._row.addWidget(self.columns[-1][0], 1)
        for at, (frame, heading, view) in enumerate(self.columns):
            frame.setVisible(at < len(titles))
            if at < len(titles):
                heading.setText(titles[at])
                view.setAccessibleName(titles[at])
                view.setPlaceholderText(hint)
                view.clear()
        return [view for _, _, view in self.columns[: len(titles)]]

    def show_episodes(self, titled: Sequence[tuple[str, Episode]]) -> None:
        for view, (_, episode) in zip(self.arrange([title for title, _ in titled]), titled, strict=True):
            view.show_episode(episode.messages, episode, question=False)
