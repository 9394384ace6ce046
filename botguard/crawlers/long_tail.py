"""The lesser crawlers: the crawler-user-agents package's data, and the project's additions."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from botguard.crawlers.signature import listed
from botguard.model.bots import Bot, Category, Signature

_CATEGORIES: dict[str, Category] = {
    "ai-crawler": "ai-training",
    "search-engine": "search",
    "seo": "seo",
    "advertising": "seo",
    "social-preview": "social",
    "feed-reader": "feed",
    "monitoring": "monitor",
    "archiver": "archive",
    "scanner": "scanner",
    "http-library": "tool",
    "browser-automation": "tool",
}
# The package files these under "seo". They act for others, and must not be slowed as crawlers.
_DELIVERS = re.compile(r"hook|payment|callback|callout|billing|event api|prefetch")
_LITERAL = re.compile(r"\^?(?:[^\\\[\]()|*+?{}$^]|\\\W)+")

# AI crawlers that the package lacks or files wrongly, each with its operator where that is known.
# Names that people's own programs also send, such as "Code", "Cursor" and "OpenAI", are left out.
LESSER_AI: dict[Category, dict[str, str]] = {
    "ai-training": {
        "AgentDataBot": "",
        "AgentTimes": "The Agent Times",
        "aiHitBot": "aiHit",
        "Awario": "Awario",
        "bedrockbot": "Amazon",
        "BixelBot": "",
        "BuddyBot": "",
        "CloudflareBrowserRenderingCrawler": "Cloudflare",
        "CloudVertexBot": "Google",
        "Cotoyogi": "ROIS",
        "CragCrawler": "CragSoftware",
        "Crawlspace": "Crawlspace",
        "Datenbank Crawler": "netEstate",
        "DoubaoBot": "ByteDance",
        "Echobot Bot": "",
        "ERNIEBot": "Baidu",
        "Factset_spyderbot": "FactSet",
        "FriendlyCrawler": "",
        "ICC-Crawler": "NICT",
        "KimiBot": "Moonshot AI",
        "KlaviyoAIBot": "Klaviyo",
        "LAIONDownloader": "LAION",
        "Linguee Bot": "Linguee",
        "MistralAI-Training": "Mistral AI",
        "Mozilla-Tabstack": "Mozilla",
        "MyCentralAIScraperBot": "",
        "NagetBot": "Naget",
        "netEstate Imprint Crawler": "netEstate",
        "omgilibot": "Webz.io",
        "Panscient": "Panscient",
        "Poseidon Research Crawler": "Poseidon Research",
        "QuillBot": "QuillBot",
        "QwenBot": "Alibaba",
        "Reflectionbot": "Reflection",
        "Sidetrade indexer bot": "Sidetrade",
        "Terra Cotta": "Ceramic AI",
        "VelenPublicWebCrawler": "Velen",
        "webzio": "Webz.io",
        "WRTNBot": "Wrtn",
        "YandexAdditional": "Yandex",
        "YandexAdditionalBot": "Yandex",
    },
    "ai-search": {
        "AIWebIndex": "Lyrenth",
        "amazon-kendra": "Amazon",
        "amazon-QBusiness": "Amazon",
        "Andibot": "Andi",
        "Anomura": "Direqt",
        "atlassian-bot": "Atlassian",
        "Channel3Bot": "Channel3",
        "Cloudflare-AutoRAG": "Cloudflare",
        "ExaSearchBot": "Exa",
        "iAskBot": "iAsk",
        "iaskspider": "iAsk",
        "KeenableBot": "Keenable",
        "Kimi-SearchBot": "Moonshot AI",
        "LinerBot": "Liner",
        "LinkupBot": "Linkup",
        "MistralAI-Index": "Mistral AI",
        "OAI-AdsBot": "OpenAI",
        "PhindBot": "Phind",
        "Querit-SearchBot": "Querit",
        "QueritBot": "Querit",
        # Said to fetch for users, but named as crawlers, so they keep a crawler's limits.
        "TongyiBot": "Alibaba",
        "YiyanBot": "Baidu",
        "ZanistaBot": "",
    },
    "ai-user": {
        "Amazon-Bedrock-AgentCore-Browser": "Amazon",
        "AmazonBuyForMe": "Amazon",
        "ChatGPT Agent": "OpenAI",
        "Claude-Code": "Anthropic",
        "Devin": "Cognition",
        "GeistHaus-PageFetcher": "GeistHaus",
        "Google-Firebase": "Google",
        "Google-Gemini-CLI": "Google",
        "GoogleAgent-Mariner": "Google",
        "GoogleAgent-URLContext": "Google",
        "kagi-fetcher": "Kagi",
        "Kimi-Agent": "Moonshot AI",
        "Kimi-User": "Moonshot AI",
        "Manus-User": "Butterfly Effect",
        "NotebookLM": "Google",
        "NovaAct": "Amazon",
        "opencode": "",
        "qodercli": "Qoder",
        "Shap-User": "Parallel",
        "Trae": "ByteDance",
        "TwinAgent": "Twin",
        "UseAI": "",
    },
}


def lesser_crawlers() -> Iterator[Signature]:
    own = {
        name.lower(): Bot(name, category, operator)
        for category, crawlers in LESSER_AI.items()
        for name, operator in crawlers.items()
    }
    for entry in _packaged():
        if known := own.pop(entry.bot.name.lower(), None):
            bot = replace(entry.bot, category=known.category, operator=known.operator)
            entry = entry._replace(bot=bot)
        yield entry
    yield from (listed(bot, bot.name, doubtful=True) for bot in own.values())


def _packaged() -> Iterator[Signature]:
    # Importing the package would keep all its examples and descriptions in memory for good.
    spec = find_spec("crawleruseragents")
    assert spec is not None
    data = Path(spec.origin or "").with_name("crawler-user-agents.json").read_bytes()
    for signatures in json.loads(data, object_hook=_signatures):
        yield from signatures


def _signatures(entry: dict[str, Any]) -> list[Signature]:
    examples = entry.get("instances", [])
    signatures = []
    for text in _texts(entry["pattern"], examples):
        name = _spelling(text.strip("^ /;()!-").partition(" (")[0], examples)
        # An entry that is a contact address has no name in it. The general rules find one.
        if re.search("[A-Za-z]{2}", name) and not re.search("[/@]", name):
            if name.lower().endswith(("bot", "crawler", "spider")):
                text = text.removesuffix("/")
            bot = Bot(name, _category(name.lower(), entry))
            signatures.append(listed(bot, text, doubtful=True))
    return signatures


def _texts(pattern: str, examples: list[str]) -> list[str]:
    """Most patterns are plain text. The rest, which could backtrack, become what they find."""
    if _LITERAL.fullmatch(pattern):
        return [pattern.replace("\\", "")]
    matches = (re.search(pattern, example) for example in examples)
    return [match[0].strip() for match in matches if match and len(match[0]) < 40]


def _spelling(name: str, examples: list[str]) -> str:
    at = examples[0].lower().find(name.lower()) if examples and name.islower() else -1
    return examples[0][at : at + len(name)] if at >= 0 else name


def _category(name: str, entry: dict[str, Any]) -> Category:
    if _DELIVERS.search(f"{name} {entry.get('description', '')}".lower()):
        return "tool"
    tags = entry.get("tags", [])
    known = [_CATEGORIES[tag] for tag in tags if tag in _CATEGORIES]
    category: Category = known[0] if known else "unknown"
    if category == "ai-training" and name.endswith("user"):
        return "ai-user"
    return "ai-search" if category == "ai-training" and "search" in name else category
