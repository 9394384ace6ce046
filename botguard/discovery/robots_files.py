"""Which file nginx would serve as each site's robots.txt."""

from botguard.nginx.config import Directive
from botguard.nginx.instance import Instance


def robots_files(nginx: Instance) -> dict[str, str]:
    """By site. A file need not exist."""
    http = nginx.site.http
    return {
        server.name: str(nginx.prefix / path)
        for server in nginx.site.servers
        if http and (path := _served(server.directive, http)) and "$" not in path
    }


def _served(server: Directive, http: Directive) -> str:
    """Empty if a backend or a `return` answers, or no root is given."""
    locations = {each.args: each for each in server.children("location")}
    places = (("=", "/robots.txt"), ("/robots.txt",), ("/",))
    blocks = [*[locations[args] for args in places if args in locations][:1], server, http]
    answers = ("return", "proxy_pass", "fastcgi_pass", "uwsgi_pass")
    if blocks[0].children(*answers) or server.children("return"):
        return ""
    for block in blocks:
        for each in block.children("root", "alias"):
            names_it = each.name == "alias" and block.args != ("/",)
            return "".join(each.args) + ("" if names_it else "/robots.txt")
    return ""
