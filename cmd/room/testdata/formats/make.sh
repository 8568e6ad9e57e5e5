#!/bin/sh
# Writes to standard output a home folder with a project and a room that has been used, as the room on
# PATH stores them. Run it with a release, in an empty home, to make that release's archive.
set -e
{
	git config --global user.name Test
	git config --global user.email test@example.com
	git init -q --template= -b main project
	cd project
	mkdir cache
	seq 9 | tee tracked deleted applied > cache/old
	echo cache/ > .gitignore
	git add -A
	git commit -qm host
	seq 9 > untracked
	echo made-up > .env
	echo mine >> applied
	room run sh -ec 'sed -i s/^1$/room/ tracked untracked applied; git commit -qm room tracked; rm deleted; echo new | tee new cache/new > ~/history'
	room apply applied
	room allow example.com
	cd ..
	sed -i 's|"project": ".*"|"project": "PROJECT"|' .local/state/room/*/main/room.json
	mv .local/state/room/* state
	rm -r state/main/start project/.git/logs state/main/tree/.git/logs
} >&2
tar -cz --owner=0 --group=0 --numeric-owner project state
