"""The thresholds of identification and policy that are not settings, each with its reason.

Add a scenario to tests/scenarios before changing one.
"""

from botguard.model.text import DAY, HOUR, MINUTE

# Fixed limits

STALE_SECONDS = HOUR  # a backlog older than this is history, and calls for no rule
BLOCK_AFTER_SECONDS = 10 * MINUTE  # one whole window, so that a client which slows is not blocked
RECHECK_PAGES = (100, 500)  # the least and most between two checks of a source over its limit
RECHECK_BYTES = 100_000_000
LESSER_SEARCH_FACTOR = 3  # times a crawler's limits, for an engine that sends few visitors
SEARCH_RATE_DIVISOR = 20  # a possible search engine gets this part of the rate, and no block
LENIENCE = 10  # times the limit, for what may be a person's browser or app
FAILING_RATE = 12  # pages a minute, at which a person who shares the address can still read
LOGIN_RATE = 3  # posts a minute
OTHERS_AT_AN_ADDRESS = 10  # pages that may be people's, which a script's rule must then spare
KEEPS_ON_PAGES = 10  # fewer in a rule's whole term is no reason to renew it

# One address that uses a crawler's name

OUTLIER_PAGES = 300  # lighter than this, it does not matter who it is
OUTLIER_FACTOR = 10  # times the crawler's next address: real crawlers spread their work
MOST_OUTLIERS = 3
SCRAPING_PER_MINUTE = 30  # faster than any monitor, or any person reading
FLOODING_PER_MINUTE = 300  # faster than any monitor, even of one URL
SCRAPING_TARGETS = 60  # more URLs than a monitor or a feed reader asks for

# The excess

WINDOWS_MINUTES = (2, 5, 10, 30)  # the shortest that holds enough rows is studied
ENOUGH_ROWS = {"cpu": 150, "bandwidth": 80, "overload": 60}
LANDS_SECONDS = {"cpu": 75, "bandwidth": 75, "overload": 5}  # until a new rule is surely in nginx
SHOWS_SECONDS = 165  # until enough has been served since to judge a new rule by
MOST_BUDGETED = 50  # crawlers: more names than this are one flood
KEEPS_ITS_NAME_SECONDS = 30 * MINUTE  # until then an unlisted crawler may be a flood's latest name
SURGE_MINUTES, NEW_SHAPE_MINUTES = 7, 2  # that a flood must last: the first, and each after a rule
ADAPTS_SECONDS = 15 * MINUTE  # after a fixed limit's rule, in which a surge may be its source again
JUMP = 1.5  # times the load at the last review, which calls for the next at once

# The usual

UNUSUAL = 0.01  # of the usual people's pages: a source with less is not where they go
PRESUMED_ROWS = 20
# People presumed beside those seen. Each says how many rows it takes to call a source unusual that
# none of them met: none for a narrow one, 80 for a browser, 580 for any path at all.
DOUBT = {"narrow": 0.1, "trait": 0.15, "browser": 1, "wide": 6}
ASKS_FOR_FORCE = 0.05  # of the usual people's pages, for a manual rule

# The signature

ONE_CLIENT, CLIENT_ROWS = 0.2, 5  # of a load, and rows, for a client to be named by itself
MOST_PATTERNS = 6
STRAGGLERS = 0.05  # of a flood, which are not worth another rule
LEAST_COVER = 0.08  # of what is left of it, for a pattern
A_SECTION = 0.25  # of it, for an unusual pattern to go before one that covers more
NEARLY = 0.85  # of the best cover: a narrower source that has this much is preferred
SENDERS_COVER = 0.7  # of a pattern's part, for its senders to be named in its place
LIGHTEST_PART = 0.25  # of the typical sender's load
MOST_GATED, MOST_THROTTLED = 3, 100  # senders: one gate on a path is simpler, and people pass it

# Credits

NO_HURRY = 0.96  # of the cap: above it the balance is not really falling
FLOOR_POINTS = 3  # the floor is so many percent of the cap above credits.critical_percent
NETWORK_FLOOR = 0.25  # of the allowance, whose size is a guess
FLOOR_LEAD_HOURS, LEVELS_OUT_HOURS = 0.25, 1  # to act before it is reached, and to settle on it

# Overload

CURRENT_SECONDS = MINUTE  # older lines tell of no overload that is on now
JUST_BEFORE_SECONDS = 30 * MINUTE  # over which the usual rate and time of pages fade
SLOW_SECONDS, SLOW_FACTOR = 1.0, 4  # a slow page takes that long, and so many times the usual
STILL_QUICK = 0.25  # of the pages: with more, some are slow in themselves, and nothing queues
FAILING = 0.3  # of the pages, where the log has no times
MORE_THAN_BEFORE = 2  # times the usual arrivals
OUTRUNS = 1.2  # times what the backend finishes
STUCK_SECONDS = 5  # a wait that only a growing backlog explains
BUSY, FULL = 0.75, 0.95  # of its capacity: pages do not wait, and they wait a little
AT_EASE = 1.25  # times the usual time of a page
WHILE_CLEARING, CLEARS_SECONDS = 0.15, MINUTE  # of the rates, and for how long at most
PROBE = 1.2  # times the capacity, each minute that people wait while pages are quick
ROBOTS_IN_OVERLOAD = 0.05  # of what the backend can serve
OVERLOAD_HOLD_SECONDS = 5 * MINUTE  # that its rules outlast it, the first time

# The ladder

LEAST_NEED = 0.25  # of the host's income: a smaller excess is noise
MOSTLY = 0.5  # of the overspending, for the excess to be its cause
A_PART = 0.15  # of it, for one kind of traffic to be looked into
USUAL_PROGRAMS = 0.05  # a robots' signature that meets more of other traffic waits for the floor
GATE_TRIED_SECONDS, GATE_RESTS_SECONDS = 10 * MINUTE, 2 * HOUR
WORTH_A_GATE = 0.1  # of the host's income, that it must save
VISITS_MISSED = 20  # that should have got through a gate, before it is taken to be shut
FASTER_THAN_A_READER = 120  # pages a minute: the most that a pass is paced to
LEAST_FOR_PEOPLE = 0.1  # of the host's income, whatever else runs
PASSES_SPREAD_SECONDS = 4 * MINUTE  # after a gate, until those who were on a form have posted it
PAGES_A_VISIT = 4  # until a queue has been measured
LONGEST_VISIT = 25  # pages: visitors who ask for more on average are no readers
QUEUE_PER_MINUTE = 60  # new visitors, where the operator names no rate
# What the load may be, against what it is, for a rate to change; and the most that a queue's grows.
TIGHTEN_UNDER, EASE_OVER, EASE_QUEUE = 0.88, {"throttle": 1.2, "queue": 1.12}, 1.3
SETTLES_SECONDS = {"cpu": 9 * MINUTE, "bandwidth": 3 * MINUTE, "overload": 20}  # after a new rate
HOLDING_SECONDS = {"cpu": 5 * MINUTE, "bandwidth": MINUTE, "overload": 10}
NEEDLESS_AFTER_SECONDS = 15 * MINUTE  # in which nobody waited, and nothing was refused
TUNED_TERM_SECONDS = 20 * MINUTE

# The budget

EXPLAINS = 0.3  # of the deficit: less than this is not the cause, and nobody is throttled for it
NEGLIGIBLE = (
    0.1  # of the deficit or the income: slowing a tier that wants less would change nothing
)
WORTH_A_RULE = 0.2  # requests a minute
# Rates come in coarse steps and each change is a reload, so spending may stray this far.
OVERSPENT, UNDERSPENT, SLACK = 1.2, 0.75, 0.02
TIGHTEN_AFTER_SECONDS, EASE_AFTER_SECONDS = 30 * MINUTE, HOUR
URGENT_OVERSPEND = 2  # times the budget, which does not wait
QUIET_SECONDS = 30 * MINUTE  # after which a flood is taken to have ended
IGNORED_AFTER_SECONDS = 15 * MINUTE  # time enough for a polite crawler to back off
IGNORED_PAGES = 100  # refused in ten minutes, and twice those served

# Sites

PLACED_BY_MINUTES = 10
ONE_SITE = 0.8  # of a source's cost, for its rule to go on that site alone
ELSEWHERE_PER_MINUTE = 6  # more pages than this, or than its rate, at other sites widen the rule
ASSETS_COST = 0.25  # of the host's income: a throttle that lets so much by takes in assets too

# The life of a rule

RENEW_BEFORE_SECONDS = 2 * MINUTE  # to reach nginx before the applier drops the rule as expired
LONGEST_REPEAT = 8  # times `rules.duration`
LONGEST_RULE_SECONDS = 7 * DAY
REPEATS_KEPT_SECONDS = 7 * DAY
RELEASE_HOLDS_SECONDS = 6 * HOUR
SEARCH_THROTTLE_SECONDS = 20 * HOUR  # Google drops pages that answer 429 for days
SEARCH_REST_SECONDS = 2 * DAY
