"""Self-contained pages. Templates extend base.html, which allows no script and no request."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from botguard.model import text


def render_page(template: str, **values: object) -> str:
    """Fill a template from report/templates. Every value is escaped, and shown as visible text."""
    environment = Environment(
        loader=PackageLoader("botguard.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: text.printable(value) if type(value) is str else value,
    )
    environment.filters.update(
        count="{:,.0f}".format, size=text.size, duration=text.duration, iso=text.iso
    )
    return environment.get_template(template).render(values)
