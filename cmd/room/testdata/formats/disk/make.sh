#!/bin/sh
# Writes to standard output the disk of a vm, without the image under it, as the room on PATH stores it. Run it with a
# release, in an empty home, with ROOM_IMAGES naming a store that has a default image.
set -e
mkdir project
cd project
room run --boundary vm sh -ec 'echo kept > /etc/kept; rm /etc/issue; mv /etc/skel /etc/moved' >&2
tar -cz --sparse --owner=0 --group=0 --numeric-owner -C ~/.local/state/room/*/main/machine disk
