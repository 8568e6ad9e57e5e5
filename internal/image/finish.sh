set -e
root=$1
export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"

# The kernel is unpacked and not installed: its package would bring a tool for an initramfs, and room makes its own.
cd "$root/tmp"
package=$(apt-cache -o APT::Cache::AllVersions=false show "$ROOM_KERNEL" | sed -n 's/^Depends:.*\(linux-image-[^ ,]*\).*/\1/p')
apt-get -qq -o APT::Sandbox::User=root download "$package"
dpkg-deb --fsys-tarfile linux-image-*.deb | tar -x --keep-directory-symlink -C "$root"
rm linux-image-*.deb
chroot "$root" /sbin/depmod "$(ls "$root/lib/modules")"

for agent in $ROOM_AGENTS; do
  unshare --net chroot "$root" env -i HOME=/tmp/home PATH=/usr/local/bin:/usr/bin:/bin sh -ec '
    mkdir -p "$HOME"
    cd "$(readlink -f "/usr/local/bin/$0" | grep -o "^/usr/local/lib/node_modules/\(@[^/]*/\)\?[^/]*")"
    node -p "require(\"./package.json\").scripts?.postinstall ?? \"\"" | sh
    "$0" --version' "$agent" >&2 || {
    echo "E: $agent does not run on the Node.js of this suite, so give a later --suite" >&2
    exit 1
  }
done

if [ -d "$root/etc/chromium.d" ]; then # as root it does not start with its own sandbox
  echo '[ "$(id -u)" != 0 ] || CHROMIUM_FLAGS="$CHROMIUM_FLAGS --no-sandbox"' >"$root/etc/chromium.d/room"
fi

# Nothing of the host stays, and apt in a machine flushes its writes.
sed -i 's#://[^/ ]*@#://#' "$root/etc/apt/sources.list"
sed -i /force-unsafe-io/d "$root/etc/dpkg/dpkg.cfg.d/99mmdebstrap"
echo room >"$root/etc/hostname"
: >"$root/etc/resolv.conf"
rm -rf "$root/tmp/home"
