"""A throw-away Debian host with real systemd and nginx, and no network but loopback."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.nginx import wait_until

CHECKOUT = Path(__file__).parents[2]
RELEASE = os.environ.get("BOTGUARD_DEBIAN", "bookworm")
PYTHON = {"bookworm": "3.11", "trixie": "3.13"}[RELEASE]
PACKAGES = "systemd,systemd-sysv,dbus,nginx,python3,python3-venv,curl,logrotate,sudo,acl,git,make"
SOURCES = ("botguard", "deploy", "pyproject.toml", "constraints.txt", "README.md", "LICENSE")
URL = "file:///srv/botguard"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"


def on_host(*command):
    # The suite's guard keeps Python on loopback, but pip must reach its index.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr
    return result.stdout


def download_wheels(project, root):
    pins = ("--constraint", project / "constraints.txt", "--python-version", PYTHON)
    download = (sys.executable, "-m", "pip", "download", "--only-binary", ":all:", *pins)
    on_host(*download, "--dest", root / "wheels", project, "hatchling", "editables")


def bootstrap(root):
    """BOTGUARD_ROOTFS may name a folder in which to keep the result between runs."""
    if os.geteuid() != 0 or not all(map(shutil.which, ("debootstrap", "systemd-nspawn"))):
        pytest.skip("needs root, and: apt-get install debootstrap systemd-container")
    base = Path(os.environ.get("BOTGUARD_ROOTFS", root))
    if not (base / "usr/sbin/nginx").exists():
        mirrors = on_host("apt-get", "indextargets", "--format", "$(REPO_URI)").split()
        mirror = next(url for url in mirrors if url.rstrip("/").endswith("/debian"))
        on_host("debootstrap", "--variant=minbase", f"--include={PACKAGES}", RELEASE, base, mirror)
    if not (base / "wheels").exists():
        download_wheels(CHECKOUT, base)
    if base != root:
        on_host("cp", "--archive", "--no-target-directory", base, root)


class Machine:
    def __init__(self, root):
        self.root = root
        self.nspawn = None
        bootstrap(root)
        self.write("/etc/pip.conf", "[global]\nno-index = true\nfind-links = /wheels\n")
        self.write("/etc/hosts", "127.0.0.1 localhost blog\n")
        self.write("/etc/hostname", "blog\n")
        offline = "[Manager]\nDefaultEnvironment=AWS_EC2_METADATA_DISABLED=true\n"
        self.write("/etc/systemd/system.conf.d/offline.conf", offline)
        self.write("/etc/sudoers.d/offline", "Defaults env_keep += AWS_EC2_METADATA_DISABLED\n")
        self.path("/root/botguard").mkdir()
        on_host("cp", "-r", *(CHECKOUT / name for name in SOURCES), self.path("/root/botguard"))

    def path(self, inside):
        return self.root / inside.lstrip("/")

    def write(self, inside, text):
        self.path(inside).parent.mkdir(parents=True, exist_ok=True)
        self.path(inside).write_text(text)

    def add_packages(self, *names):
        """Before it boots, while the host's network is at hand."""
        self.write("/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n")
        self.path("/usr/sbin/policy-rc.d").chmod(0o755)
        hosts = self.path("/etc/hosts").read_text()
        self.write("/etc/hosts", Path("/etc/hosts").read_text())
        apt = ("chroot", self.root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq")
        on_host(*apt, "update")
        on_host(*apt, "install", "--no-install-recommends", *names)
        self.write("/etc/hosts", hosts)
        self.write("/etc/apt/sources.list", "")  # so that an update needs no network
        self.path("/usr/sbin/policy-rc.d").unlink()

    def publish(self):
        """Makes the checkout the repository at URL."""
        on_host("cp", CHECKOUT / "Makefile", CHECKOUT / ".gitignore", self.path("/root/botguard"))
        script = """
            mv /root/botguard /srv; cd /srv/botguard; git init --quiet --initial-branch main
            git add .; git -c user.name=A -c user.email=a@blog commit -qm Publish
            git config --system safe.directory '*'
        """
        on_host("chroot", self.root, "sh", "-ec", script)

    def boot(self):
        options = "--private-network --register=no --keep-unit --console=pipe --link-journal=no"
        self.nspawn = subprocess.Popen(
            ["systemd-nspawn", "--quiet", "--boot", "--directory", self.root, *options.split()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )
        self.init = wait_until(self._find_init)
        booted = ("running", "degraded")
        wait_until(lambda: self.attempt("systemctl is-system-running").stdout.strip() in booted, 90)

    def _find_init(self):
        assert self.nspawn.poll() is None, "systemd-nspawn ended"
        try:
            children = psutil.Process(self.nspawn.pid).children()
            return next((child.pid for child in children if child.name() == "systemd"), None)
        except psutil.NoSuchProcess:
            return None

    def shut_down(self):
        if self.nspawn:
            self.nspawn.terminate()
            self.nspawn.wait(120)
            self.nspawn = None

    def attempt(self, script):
        spaces = ("--mount", "--uts", "--ipc", "--net", "--pid", "--root", "--wd")
        return subprocess.run(
            ["nsenter", "--target", str(self.init), *spaces, "/bin/sh", "-ec", script],
            env={"PATH": PATH, "HOME": "/root", "AWS_EC2_METADATA_DISABLED": "true"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )

    def run(self, script):
        result = self.attempt(script)
        assert result.returncode == 0, f"{result.stdout}\n{self.journal()}"
        return result.stdout.strip()

    def journal(self):
        return self.attempt("journalctl --no-pager -n 40 -u 'botguard*'").stdout
