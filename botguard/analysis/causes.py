"""What each cause of needless work cost, from the samples, and what size of host would do."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from botguard.analysis.obedience import ANY_SITE
from botguard.analysis.sample import Samples
from botguard.crawlers.robots_txt import RobotsTxt
from botguard.model.bots import Directory
from botguard.model.causes import FILES, PAGES, Cost, Costs, add_cost, causes_of, cost_of
from botguard.model.replay import HostModel
from botguard.model.requests import Request
from botguard.model.targets import ASSET
from botguard.model.text import DAY, MINUTE, printable
from botguard.report.analysis import Analysis, Load
from botguard.report.causes import about_size, remedies
from botguard.report.document import Finding
from botguard.settings.schema import Settings


def find_remedies(
    analysis: Analysis,
    samples: Samples,
    settings: Settings,
    directory: Directory,
    robots: Mapping[str, RobotsTxt],
) -> list[Finding]:
    """Only for causes that are still there as the logs end."""
    targets, costs = settings.pages.targets(), defaultdict[str, Costs](dict)
    deaf = {crawler.bot.name for crawler in analysis.crawlers if crawler.obeys is False}
    links, lately = defaultdict[str, Counter[str]](Counter), {("all", PAGES)}

    def is_closed(request: Request, name: str) -> bool:
        """Whether one more Disallow line would change nothing."""
        file = robots.get(ANY_SITE) or robots.get(request.host)
        return name in deaf or (file is not None and file.forbids(name, request.target))

    for sample, page in ((samples.pages, True), (samples.files, False)):
        for request in (row.request for row in sample.rows):
            bot, cost = directory.classify(request.agent), cost_of(request, sample.scale)
            for kind, key in causes_of(request, page, targets.kind(request.target) == ASSET, bot):
                if not (kind == "trap" and bot and is_closed(request, bot.name)):
                    add_cost(costs[request.host], (kind, key), cost)
                if request.time >= analysis.logs_end - DAY:
                    lately.add((kind, key))
                if kind == "missing" and request.referer:
                    links[key][request.referer.partition("?")[0]] += 1
    loads = {site.name: site.load for site in analysis.sites}
    for site, all_along in costs.items():
        load = loads.get(site, analysis.load)
        costs[site] = {cause: cost for cause, cost in all_along.items() if cause in lately}
        costs[site]["all", FILES] = Cost(load.requests - load.pages)
    estimated = max(samples.pages.scale, samples.files.scale) > 1
    days = (analysis.ends - analysis.begins) / DAY
    found = remedies(costs, days, settings.pages.cpu_seconds, estimated)
    return [_with_its_link(finding, links) for finding in found]


def size_of_host(analysis: Analysis, model: HostModel, unnamed: float) -> Finding:
    """`unnamed` is the pages of floods and scanners. Search engines stay, as they send visitors."""
    leaving = (each.load for each in analysis.crawlers if each.bot.category != "search")
    pages = _served(analysis.load)
    staying = max(0, pages - sum(map(_served, leaving)) - unnamed)
    each = model.cpu_per_page / ((analysis.ends - analysis.begins) / MINUTE)
    other = model.background_percent / 100 * 60 * model.type.vcpus
    finding = about_size(model.type, other + pages * each, other + staying * each)
    basis = (
        f"That takes a page as {model.cpu_per_page:.2g} CPU seconds, and other work as "
        f"{model.background_percent:.2g}%."
    )
    if model.defaults:
        basis += " Give your own figures with --cpu-per-page and --background-cpu."
    return finding._replace(text=f"{finding.text} {basis}")


def _served(load: Load) -> int:
    return max(0, load.pages - load.refused)


def _with_its_link(finding: Finding, links: Mapping[str, Counter[str]]) -> Finding:
    remedy = finding.remedy
    if not remedy or remedy.kind != "missing" or remedy.names[0] not in links:
        return finding
    ((page, _),) = links[remedy.names[0]].most_common(1)
    return finding._replace(text=f"{finding.text} It is linked from {printable(page)}")
