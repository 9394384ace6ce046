"""The project's own table of the major crawlers. A name is spelled as in its user agent."""

from collections.abc import Iterator

from botguard.crawlers.signature import listed
from botguard.model.bots import Bot, Category, Signature

_GOOGLE_RANGES = "https://developers.google.com/static/crawling/ipranges/"
_GOOGLE_COMMON = (f"{_GOOGLE_RANGES}common-crawlers.json", ".googlebot.com", ".google.com")
_GOOGLE_SPECIAL = (f"{_GOOGLE_RANGES}special-crawlers.json", ".google.com")
_GOOGLE_FETCHER = (
    f"{_GOOGLE_RANGES}user-triggered-fetchers.json",
    f"{_GOOGLE_RANGES}user-triggered-fetchers-google.json",
    ".google.com",
    ".gae.googleusercontent.com",  # never the bare domain, which every Cloud VM has
)
_GOOGLE_AGENT = (f"{_GOOGLE_RANGES}user-triggered-agents.json",)
_ANTHROPIC = ("https://claude.com/crawling/bots.json",)
_BING = ("https://www.bing.com/toolbox/bingbot.json", ".search.msn.com")
_YANDEX = (".yandex.ru", ".yandex.net", ".yandex.com")
_AHREFS = ("https://api.ahrefs.com/v3/public/crawler-ip-ranges", ".ahrefs.com", ".ahrefs.net")
_APPLE = ("https://search.developer.apple.com/applebot.json", ".applebot.apple.com")
_COMMON_CRAWL = ("https://index.commoncrawl.org/ccbot.json", ".crawl.commoncrawl.org")

# Programs that a site's owner runs.
_OWNERS_MONITORS = (
    *("^Blackbox Exporter", "^Blackbox-Exporter", "^NGINX-Prometheus-Exporter", "^Prometheus"),
    *("^vmagent", "^vm_promscrape", "^GrafanaAgent", "^Alloy/", "^Telegraf", "^Netdata"),
    *("^Elastic-Metricbeat", "^collectd", "^munin", "^check_http", "^checkmk", "^Icinga"),
    *("^Zabbix", "^Monit", "^Gatus", "^Statping", "^nginx-amplify-agent", "^Envoy/HC"),
)

# By category: each name and its operator. A leading ^ means that the agent starts with the name.
_CRAWLERS: dict[Category, dict[str, str]] = {
    "ai-training": {
        "ClaudeBot": "Anthropic",
        "anthropic-ai": "Anthropic",
        "GPTBot": "OpenAI",
        "Amazonbot": "Amazon",
        "Bytespider": "ByteDance",
        "TikTokSpider": "ByteDance",
        "CCBot": "Common Crawl",
        "meta-externalagent": "Meta",
        "FacebookBot": "Meta",
        "GoogleOther": "Google",
        "Google-CloudVertexBot": "Google",
        "AI2Bot": "Ai2",
        "cohere-training-data-crawler": "Cohere",
        "Diffbot": "Diffbot",
        "ImagesiftBot": "Hive",
        "PanguBot": "Huawei",
        "Timpibot": "Timpi",
        "omgili": "Webz.io",
    },
    "ai-search": {
        "Claude-SearchBot": "Anthropic",
        "OAI-SearchBot": "OpenAI",
        "PerplexityBot": "Perplexity",
        "Amzn-SearchBot": "Amazon",
        "meta-webindexer": "Meta",
        "DuckAssistBot": "DuckDuckGo",
        "YouBot": "You.com",
    },
    "ai-user": {
        "Claude-User": "Anthropic",
        "ChatGPT-User": "OpenAI",
        "Perplexity-User": "Perplexity",
        "Amzn-User": "Amazon",
        "meta-externalfetcher": "Meta",
        "MistralAI-User": "Mistral AI",
        "Google-Agent": "Google",
        "Google-NotebookLM": "Google",
        "Google-GeminiNotebook": "Google",
        "Gemini-Deep-Research": "Google",
    },
    "search": {
        "Googlebot": "Google",
        "Google-InspectionTool": "Google",
        "Storebot-Google": "Google",
        "AdsBot-Google": "Google",
        "Mediapartners-Google": "Google",
        "APIs-Google": "Google",
        "Google-Safety": "Google",
        "Google-Read-Aloud": "Google",
        "Google-Site-Verification": "Google",
        "GoogleProducer": "Google",
        "bingbot": "Microsoft",
        "msnbot": "Microsoft",
        "adidxbot": "Microsoft",
        "Applebot": "Apple",
        "DuckDuckBot": "DuckDuckGo",
        "YandexBot": "Yandex",
        "YandexImages": "Yandex",
        "YandexVideo": "Yandex",
        "YandexFavicons": "Yandex",
        "YandexMobileBot": "Yandex",
        "YandexRenderResourcesBot": "Yandex",
        "Baiduspider": "Baidu",
        "PetalBot": "Huawei",
        "SeznamBot": "Seznam",
        "Yeti/": "Naver",  # without the slash it is also a phone
        "Yeti-Mobile": "Naver",
        "MojeekBot": "Mojeek",
        "Qwantbot": "Qwant",
        "Kagibot": "Kagi",
        "Yahoo! Slurp": "Yahoo",
        "Sogou web spider": "Sogou",
        "coccocbot": "Coc Coc",
    },
    "seo": {
        "AhrefsBot": "Ahrefs",
        "AhrefsSiteAudit": "Ahrefs",
        "SemrushBot": "Semrush",
        "MJ12bot": "Majestic",
        "DotBot": "Moz",
        "rogerbot": "Moz",
        "BLEXBot": "WebMeUp",
        "DataForSeoBot": "DataForSEO",
        "Barkrowler": "Babbar",
        "serpstatbot": "Serpstat",
        "Screaming Frog SEO Spider": "Screaming Frog",
    },
    "social": {
        "facebookexternalhit": "Meta",
        "^WhatsApp": "Meta",
        "Twitterbot": "X",
        "LinkedInBot": "LinkedIn",
        "Slackbot": "Slack",
        "Discordbot": "Discord",
        "TelegramBot": "Telegram",
        "Pinterestbot": "Pinterest",
        "redditbot": "Reddit",
        "Mastodon": "",
    },
    "feed": {
        "Feedfetcher-Google": "Google",
        "^Feedly": "Feedly",
        "^Feedbin": "Feedbin",
        "^NewsBlur": "NewsBlur",
        "Inoreader": "Innologica",
        "^FreshRSS": "",
        "Miniflux": "",
        "^NetNewsWire": "",
        "^Tiny Tiny RSS": "",
        "^Newsboat": "",
    },
    "monitor": {
        "UptimeRobot": "UptimeRobot",
        "Uptime-Kuma": "",
        "Pingdom": "SolarWinds",
        "PingdomTMS": "SolarWinds",
        "PingdomPageSpeed": "SolarWinds",
        "StatusCake": "StatusCake",
        "Site24x7": "Zoho",
        "Better Uptime Bot": "Better Stack",
        "^ELB-HealthChecker": "Amazon",
        "^Amazon-Route53-Health-Check-Service": "Amazon",
        "^GoogleHC": "Google",
        "^kube-probe": "",
        "^Azure Traffic Manager": "Microsoft",
        "^Load Balancer Agent": "Microsoft",
        "^NewRelicPinger": "New Relic",
        "^jetmon": "Automattic",
        **dict.fromkeys(_OWNERS_MONITORS, ""),
    },
    "archive": {
        "archive.org_bot": "Internet Archive",
        "ia_archiver": "Internet Archive",
        "ArchiveBot": "Archive Team",
    },
    "scanner": {
        "CensysInspect": "Censys",
        "InternetMeasurement": "Driftnet",
        "Nmap Scripting Engine": "",
        "zgrab": "",
        "^masscan": "",
        "Nikto": "",
        "Nuclei": "",
        "^sqlmap": "",
        "^WPScan": "",
    },
    "tool": dict.fromkeys(
        (
            *("^curl", "^Wget", "^HTTPie", "^git", "^PostmanRuntime", "^WordPress"),
            *("^python-requests", "^python-httpx", "^Python-urllib", "aiohttp", "^Scrapy"),
            *("^Go-http-client", "^okhttp", "^Java", "^Apache-HttpClient", "^axios"),
            *("^node-fetch", "^GuzzleHttp", "^libwww-perl", "Chrome-Lighthouse"),
            *("PowerShell", "WindowsPowerShell", "Zotero"),
        ),
        "",
    ),
}
# Whoever runs one may add a name of their own, which says more. So these are tried last.
_HEADLESS: dict[str, Category] = {
    **dict.fromkeys(("HeadlessChrome", "HeadlessEdg", "PhantomJS", "SlimerJS"), "unknown"),
    **dict.fromkeys(("Playwright", "Puppeteer", "Selenium", "splash Version"), "unknown"),
    **dict.fromkeys(("HtmlUnit", "jsdom", "Zombie.js", "Anchor Browser"), "unknown"),
    "Lightpanda": "ai-training",
}

# Range feeds and reverse DNS suffixes. Claude-User has none: it also runs on people's own machines.
_PROOFS = {
    **dict.fromkeys(("ClaudeBot", "Claude-SearchBot"), _ANTHROPIC),
    **dict.fromkeys(("Googlebot", "GoogleOther", "Storebot-Google"), _GOOGLE_COMMON),
    **dict.fromkeys(("Google-InspectionTool", "Google-CloudVertexBot"), _GOOGLE_COMMON),
    **dict.fromkeys(("AdsBot-Google", "Mediapartners-Google"), _GOOGLE_SPECIAL),
    **dict.fromkeys(("APIs-Google", "Google-Safety"), _GOOGLE_SPECIAL),
    **dict.fromkeys(("Feedfetcher-Google", "GoogleProducer"), _GOOGLE_FETCHER),
    **dict.fromkeys(("Google-NotebookLM", "Google-GeminiNotebook"), _GOOGLE_FETCHER),
    **dict.fromkeys(("Google-Read-Aloud", "Google-Site-Verification"), _GOOGLE_FETCHER),
    **dict.fromkeys(("bingbot", "msnbot", "adidxbot"), _BING),
    **dict.fromkeys((name for name in _CRAWLERS["search"] if "Yandex" in name), _YANDEX),
    **dict.fromkeys(("AhrefsBot", "AhrefsSiteAudit"), _AHREFS),
    "Google-Agent": _GOOGLE_AGENT,
    "GPTBot": ("https://openai.com/gptbot.json",),
    "OAI-SearchBot": ("https://openai.com/searchbot.json",),
    "ChatGPT-User": ("https://openai.com/chatgpt-user.json",),
    "PerplexityBot": ("https://www.perplexity.ai/perplexitybot.json",),
    "Perplexity-User": ("https://www.perplexity.ai/perplexity-user.json",),
    "Applebot": _APPLE,
    "Amazonbot": (".crawl.amazonbot.amazon",),
    "CCBot": _COMMON_CRAWL,
    "DuckDuckBot": ("https://duckduckgo.com/duckduckbot.json",),
    "DuckAssistBot": ("https://duckduckgo.com/duckassistbot.json",),
    "Baiduspider": (".baidu.com", ".baidu.jp"),
}
_HONOUR_CRAWL_DELAY = {
    *("ClaudeBot", "Claude-SearchBot", "Claude-User", "CCBot", "bingbot", "msnbot"),
    *("AhrefsBot", "SemrushBot", "MJ12bot"),
}
# The search engines that lead in the world, or in a country.
_SEND_VISITORS = {
    *("Google", "Microsoft", "Apple", "DuckDuckGo", "Yahoo"),
    *("Yandex", "Baidu", "Naver", "Seznam"),
}


def _is_protected(category: Category, operator: str, proofs: tuple[str, ...]) -> bool:
    # A 429 to any crawler on Google's own network slows Googlebot on the whole hostname.
    kin = operator == "Google" and bool(proofs)
    return kin or (category == "search" and operator in _SEND_VISITORS)


def major_crawlers() -> Iterator[Signature]:
    for category, crawlers in _CRAWLERS.items():
        for text, operator in crawlers.items():
            name = text.strip("^/")
            proofs = _PROOFS.get(name, ())
            bot = Bot(
                name,
                category,
                operator,
                range_feeds=tuple(proof for proof in proofs if proof.startswith("https:")),
                dns_suffixes=tuple(proof for proof in proofs if proof.startswith(".")),
                honours_crawl_delay=name in _HONOUR_CRAWL_DELAY,
                protected=_is_protected(category, operator, proofs),
            )
            yield listed(bot, text)


def headless_browsers() -> Iterator[Signature]:
    return (
        listed(Bot(name, category, headless=True), name) for name, category in _HEADLESS.items()
    )
