#!/bin/sh
# Writes to standard output a home folder with a project, a copy that is lent a folder, an overlay and a direct room, as the room on
# PATH stores them. Each has a snapshot, an apply to undo, a commit and an edit. The project has moved on since.
# Run it with a release, as an ordinary user, in an empty home and a network that has only loopback.
set -e
{
	git config --global user.name Test
	git config --global user.email test@example.com
	for mode in copy overlay direct; do
		git init -q --template= -b main ~/$mode
		cd ~/$mode
		echo vendor/ > .gitignore
		seq 9 | tee applied committed edited > mine
		git add -A
		git commit -qm host
		mkdir vendor
		echo host | tee vendor/kept vendor/changed > vendor/removed
		truncate -s 33M vendor/large

		room run --workspace $mode sh -ec 'echo saved > edited; echo room > vendor/changed; rm vendor/removed'
		room snapshot saved
		room run sh -ec 'git checkout -q edited; echo room > applied; git commit -qm applied applied'
		room apply
		room run sh -ec 'echo room > committed; git commit -qm committed committed; sed -i s/^1$/room/ edited'
		test $mode = direct || { echo mine > mine; git commit -qm mine mine; }
	done
	test -e ~/.local/state/room/copy-*/main/lower/vendor/large

	cd
	mv .local/state/room state
	chmod -R u+rwX state
	for mode in copy overlay direct; do
		mv state/$mode-*/ state/$mode
		sed -i "s|$HOME/$mode|PROJECT|" state/$mode/main/room.json
		rm -rf state/$mode/main/start state/$mode/main/mounts/work $mode/.git/logs state/$mode/main/tree/.git/logs
	done
} >&2
tar -cz --sparse --xattrs --owner=0 --group=0 --numeric-owner copy overlay direct state
