"""Debian's WordPress on a private php-fpm and MariaDB. It can reach no other host."""

import getpass
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from glob import glob
from pathlib import Path

from benchmarks.overload.backend import BACKLOG, PAGE_SECONDS, WORKERS
from benchmarks.overload.clients import PRODUCTS, SITE
from tests.support.nginx import wait_until

_PACKAGES = "wordpress wordpress-theme-twentytwentythree mariadb-server-core php-fpm php-mysql"
_SOURCE, _THEMES = Path("/usr/share/wordpress"), Path("/var/lib/wordpress/wp-content/themes")

# A bare WordPress is quicker than a shop, so each page then sleeps to make up the difference.
_INDEX = f"""<?php
define('WP_USE_THEMES', true);
require __DIR__ . '/wp-blog-header.php';
usleep((int) max(0, 1e6 * ($_SERVER['REQUEST_TIME_FLOAT'] + {PAGE_SECONDS} - microtime(true))));
"""
_CONFIG = f"""<?php
define('DB_NAME', 'shop');
define('DB_USER', 'root');
define('DB_PASSWORD', '');
define('DB_HOST', 'localhost:' . dirname(__DIR__) . '/db.sock');
define('WP_HOME', 'http://{SITE}');
define('WP_SITEURL', WP_HOME);
define('DISABLE_WP_CRON', true);
$table_prefix = 'wp_';
function wp_mail() {{ return true; }}
require_once ABSPATH . 'wp-includes/plugin.php';
add_filter('pre_http_request', fn() => new WP_Error('offline'));
require_once ABSPATH . 'wp-settings.php';
"""
_INSTALL = f"""<?php
(new mysqli('localhost', 'root', '', '', 0, dirname(__DIR__) . '/db.sock'))
    ->query('create database shop');
define('WP_INSTALLING', true);
$_SERVER['HTTP_HOST'] = '{SITE}';
require __DIR__ . '/wp-load.php';
require ABSPATH . 'wp-admin/includes/upgrade.php';
wp_install('The site', 'owner', 'owner@{SITE}', false);
$wp_rewrite->set_permalink_structure('/product/%postname%/');
$post = ['post_status' => 'publish', 'post_content' => str_repeat('Some words about it. ', 200)];
for ($n = 0; $n < {PRODUCTS}; $n++) wp_insert_post($post + ['post_title' => "Item $n"]);
foreach (['Shop', 'Checkout'] as $title)
    wp_insert_post($post + ['post_title' => $title, 'post_type' => 'page']);
flush_rewrite_rules(false);
"""


class WordPress:
    backlog = "?"  # php-fpm cannot tell, on a Unix socket

    def __init__(self, folder: Path) -> None:
        self._times = folder / "php.times"
        self.location = f"""
            fastcgi_pass unix:{folder}/php.sock;
            fastcgi_param SCRIPT_FILENAME {folder}/site/index.php;
            fastcgi_param SCRIPT_NAME /index.php;
            fastcgi_param SERVER_PROTOCOL $server_protocol;
            fastcgi_param REQUEST_METHOD $request_method;
            fastcgi_param REQUEST_URI $request_uri;
            fastcgi_param QUERY_STRING $query_string;
            fastcgi_param CONTENT_TYPE $content_type;
            fastcgi_param CONTENT_LENGTH $content_length;
            fastcgi_param REMOTE_ADDR $remote_addr;"""

    def worked_seconds(self) -> float:
        return sum(map(float, self._times.read_text().split()))


@asynccontextmanager
async def wordpress(folder: Path) -> AsyncIterator[WordPress]:
    php_fpm = max(glob("/usr/sbin/php-fpm*"), default="")
    if not (php_fpm and _SOURCE.exists() and _THEMES.exists() and shutil.which("mariadbd")):
        sys.exit(f"needs WordPress: apt-get install {_PACKAGES}")
    site, user = folder / "site", getpass.getuser()
    _copy_site(site)
    database = ["--no-defaults", f"--datadir={folder}/db", f"--user={user}"]
    _run("mariadb-install-db", *database, "--auth-root-authentication-method=normal")
    database += ["--skip-networking", f"--socket={folder}/db.sock", f"--log-error={folder}/db.log"]
    database += ["--table-open-cache=100"]  # or it warns of the limit on open files
    (folder / "php.conf").write_text(
        f"[global]\nerror_log = {folder}/php.log\n[www]\nuser = {user}\n"
        f"listen = {folder}/php.sock\nlisten.backlog = {BACKLOG}\n"
        f"pm = static\npm.max_children = {WORKERS}\n"
        f'access.log = {folder}/php.times\naccess.format = "%d"\n'
    )
    with ExitStack() as stack:
        stack.enter_context(_serving(folder / "db.sock", "mariadbd", *database))
        _run("php", site / "install.php")
        php = (php_fpm, "-F", "-R", "-y", folder / "php.conf")
        stack.enter_context(_serving(folder / "php.sock", *php))
        yield WordPress(folder)


def _copy_site(site: Path) -> None:
    """Debian's own wp-config.php reads its settings from /etc."""
    left_out = shutil.ignore_patterns("wp-content", ".htaccess", "js")
    shutil.copytree(_SOURCE, site, ignore=left_out)
    shutil.copytree(_THEMES, site / "wp-content/themes")
    (site / "wp-config.php").write_text(_CONFIG)
    (site / "index.php").write_text(_INDEX)
    (site / "install.php").write_text(_INSTALL)


def _run(*command: object) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


@contextmanager
def _serving(socket: Path, *command: object) -> Iterator[None]:
    with subprocess.Popen(command) as process:
        try:
            wait_until(socket.exists, 60)
            yield
        finally:
            process.terminate()
