#!/bin/sh
# Writes to standard output a home folder with a project and most of what can be stored for it, as the room on PATH
# stores it: rooms of each mode, snapshots, undo records, a log, a secret, trust and the mark of a direct run.
# Run it with a release, as an ordinary user, in an empty home and a network that has only loopback.
set -e
{
	git config --global user.name Test
	git config --global user.email test@example.com
	git init -q --template= -b main project
	cd project
	echo host | tee a b c > gone
	echo 'allow = ["example.com"]' > room.toml
	git add -A
	git commit -qm host
	room trust --yes
	echo made-up | room secret set --file token

	room run sh -ec 'echo saved > b; echo saved > draft; curl -s https://denied.example.org/path > /dev/null'
	room snapshot saved
	room run sh -ec 'echo host > b; rm draft; echo applied > a; git commit -qam applied'
	room apply
	room run -n overlay --workspace overlay sh -ec 'echo overlay > c; rm gone'
	room run -n direct --workspace direct sh -ec 'echo direct > new; until [ -e stop ]; do sleep 0.1; done; rm stop' &
	until [ -s new ]; do sleep 0.1; done
	cp ~/.local/state/room/*.direct ../mark # a killed run knows its files by inode, which no archive keeps
	touch stop
	wait $!

	cd ..
	mv .local/state/room state
	mv state/project-*/ state/PROJECT
	mv state/trust/*.json state/trust/PROJECT.json
	sed -i -e "s|$HOME/.local/state/room/project-[0-9a-f]*|ROOMS|" -e "s|$HOME/project|PROJECT|" state/PROJECT/*/room.json mark state/trust/*
	chmod -R u+rwX state
	rm -rf state/PROJECT/*/start state/PROJECT/*/mounts/work project/.git/logs state/PROJECT/*/tree/.git/logs
} >&2
tar -cz --xattrs --owner=0 --group=0 --numeric-owner project state mark
