#cloud-config
# User data that guards a new Debian or Ubuntu instance at its first boot. Put your site's own steps
# before these, and replace GIT-URL and PASS-SECRET.
packages: [acl, git, nginx, python3-venv]

write_files:
  - path: /etc/botguard/botguard.toml
    content: |
      mode = "enforce"

      [nginx]
      pass_secret_file = "/etc/botguard/secrets/pass"

  # The same on every host behind one balancer: openssl rand -hex 32
  - path: /etc/botguard/secrets/pass
    permissions: "0600"
    content: PASS-SECRET

runcmd:
  - git clone GIT-URL /usr/local/src/botguard
  - /usr/local/src/botguard/deploy/install.sh
  - /usr/local/bin/botguard setup --yes
