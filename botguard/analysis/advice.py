"""Whether a suspect is worth a command, and whom else a rule on it would meet."""

from dataclasses import dataclass
from statistics import fmean

from botguard.analysis.next_steps import NextSteps
from botguard.analysis.suspects import Suspect, Suspects, failed
from botguard.engine.hindsight import Hindsight, Piece, may_be_a_person, names_a_browser
from botguard.model.text import DAY, plural
from botguard.report.analysis import Analysis
from botguard.report.causes import WORTH_SECONDS
from botguard.report.document import Finding
from botguard.report.periods import local_hour

HEAVY_BYTES = 10**9


@dataclass
class Advice:
    analysis: Analysis
    pieces: list[Piece]  # the whole sample
    suspects: Suspects
    hindsight: Hindsight
    steps: NextSteps
    page_seconds: float  # for a page with no logged time
    one_client: bool  # the analysis covers nobody else

    def added_to(self, story: Finding, suspect: Suspect, selected: bool) -> Finding:
        if needless := self._why_needless(suspect):
            return story._replace(text=f"{story.text} {needless}")
        if not (rules := self.steps.rules(suspect)):
            return story._replace(commands=self.steps.of(suspect, selected))
        text = f"{story.text} {self._people_met(suspect)}"
        return story._replace(text=text.rstrip(), commands=rules)

    def _why_needless(self, suspect: Suspect) -> str:
        """Empty if it is still there as the logs end, and then costs enough to act on."""
        analysis, crawler = self.analysis, suspect.crawler
        requests = [piece.row.request for piece in suspect.pieces]
        last = crawler.last_seen if crawler else max(request.time for request in requests)
        if last < analysis.ends - DAY:
            return f"None has come since {analysis.dates.day_at(last)}, so no rule is needed."
        if last < analysis.logs_end - DAY:
            return "Leave out --until to see whether this still goes on."
        today = local_hour(analysis.ends, analysis.zone) // 24
        by_day = self.suspects.by_day(suspect)
        pages = by_day.get(today - 1, 0) + by_day.get(today, 0)
        took = [request.seconds for request in requests if request.seconds is not None]
        seconds = pages * (fmean(took) if took else self.page_seconds)
        # The sample holds no downloads, so take all that it was sent where that is known.
        whole = crawler.load if crawler else analysis.load if self.one_client else None
        sent = whole.bytes if whole else pages * fmean(request.size for request in requests)
        if seconds < WORTH_SECONDS and sent < HEAVY_BYTES:
            return "Of late the cost is too small to need a rule."
        return ""

    def _people_met(self, suspect: Suspect) -> str:
        """Nothing, where the selection has left the other visitors out."""
        if self.one_client:
            return ""
        own = set(map(id, suspect.pieces))
        people = [piece for piece in self.pieces if id(piece) not in own and _is_a_persons(piece)]
        met, scale = self.hindsight.met_by(suspect.sources, people), self.suspects.scale
        about = "about " if scale > 1 else ""
        return (
            f"The rule below would have met {about}{round(met * scale):,} of "
            f"{about}{plural(round(len(people) * scale), 'page')} that other people read."
        )


def _is_a_persons(piece: Piece) -> bool:
    return names_a_browser(piece) and may_be_a_person(piece) and not failed(piece)
