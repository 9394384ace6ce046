"""botguard page"""

from pathlib import Path

import click

from botguard.cli.options import config_option
from botguard.nginx.template import BUILT_IN, PAGES, REFERENCE, URL, Page, owners_pages
from botguard.settings.load import load_settings


@click.command()
@click.argument("name", type=click.Choice(PAGES), required=False, metavar="[NAME]")
@config_option
def page(name: Page | None, config_path: Path | None) -> None:
    """Print the template of the pages that visitors see, or check yours and print one page.

    NAME is gate, queue, paced, resend, throttled or blocked. To use a template of your own, name
    its file in the setting nginx.page_template.

    \b
    Examples:
      botguard page | sudo tee /etc/botguard/page.html
      sudo botguard page queue > preview.html
    """
    if name is None:
        click.echo(BUILT_IN.read_text("utf-8"), nl=False)
        return
    html = owners_pages(load_settings(config_path).nginx)[name]
    click.echo(html.replace(REFERENCE, "123456-123456-abcd").replace(URL, "/"))
