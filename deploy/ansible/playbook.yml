# Guards each host with botguard. A second run changes nothing. The hosts need Debian or Ubuntu, and nginx.
#
#   ansible-playbook -i web1,web2 playbook.yml -e botguard_repo=GIT-URL
- name: Guard nginx with botguard
  hosts: all
  become: true
  gather_facts: false
  vars:
    botguard_version: main
    botguard_slack_url: ""
    # Made on the first run, and kept beside this file.
    botguard_pass_secret: "{{ lookup('password', playbook_dir + '/pass.secret length=64 chars=hexdigits') }}"

  tasks:
    - name: Install what install.sh needs
      ansible.builtin.apt:
        name: [acl, git, python3-venv]
        update_cache: true

    - name: Fetch the source
      ansible.builtin.git:
        repo: "{{ botguard_repo }}"
        version: "{{ botguard_version }}"
        dest: /usr/local/src/botguard

    - name: Make the folders
      ansible.builtin.file:
        path: "{{ item }}"
        state: directory
        mode: "0755"
      loop: [/etc/botguard, /etc/botguard/botguard.d, /etc/botguard/secrets]

    - name: Write the secrets
      ansible.builtin.copy:
        content: "{{ item.value }}\n"
        dest: /etc/botguard/secrets/{{ item.key }}
        mode: "0600"
      with_dict:
        pass: "{{ botguard_pass_secret }}"
        slack_webhook_url: "{{ botguard_slack_url }}"
      when: item.value != ""
      no_log: true
      notify: Restart botguard

    - name: Write the settings and the rules
      ansible.builtin.template:
        src: "{{ item | basename }}.j2"
        dest: /etc/botguard/{{ item }}
        mode: "0644"
      loop: [botguard.toml, botguard.d/rules.toml]
      notify: Reload botguard

    - name: Install or upgrade the program
      ansible.builtin.command: /usr/local/src/botguard/deploy/install.sh
      register: install
      changed_when: "'Nothing to change' not in install.stderr"

    # Add --no-edit if your own templates hold nginx's include lines.
    - name: Put it in nginx and systemd
      ansible.builtin.command: /usr/local/bin/botguard setup --yes
      register: setup
      changed_when: "'Nothing to change' not in setup.stderr"

    - name: Show the lines that setup leaves to you
      ansible.builtin.debug:
        var: setup.stdout_lines
      when: "'left to you' in setup.stderr"

  handlers:
    - name: Restart botguard
      ansible.builtin.service:
        name: botguard
        state: restarted

    - name: Reload botguard
      ansible.builtin.service:
        name: botguard
        state: reloaded
