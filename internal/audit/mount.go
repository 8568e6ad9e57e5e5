package audit

import (
	"encoding/csv"
	"slices"
	"strings"
)

// splitVolume splits at colons, except a drive's and those in a variable.
func splitVolume(s string) (parts []string) {
	start := 0
	for i := 0; i < len(s); i += max(1, referenceLength(s[i:])) {
		// c:/x is a volume named c, and c:/x:/y a drive.
		drive := i == 1 && nameLength(s) == 1 && (strings.HasPrefix(s[1:], `:\`) || strings.HasPrefix(s[1:], ":/") && strings.Contains(s[2:], ":/"))
		if s[i] == ':' && !drive {
			parts = append(parts, s[start:i])
			start = i + 1
		}
	}
	return append(parts, s[start:])
}

func isPath(source string) bool {
	return strings.ContainsAny(source, `/\*{`) || strings.HasPrefix(source, ".") || strings.HasPrefix(source, "~")
}

// volume judges SOURCE:TARGET[:OPTIONS]. If the source is a volume's name, it returns that.
func (a *auditor) volume(at origin, spec string) (name string, readOnly bool) {
	typed := splitVolume(spec)
	shown := typed[0]
	if a.token.MatchString(spec) { // the split would cut it in two, and hide it from the mask
		shown = a.mask(spec)
	}
	parts := splitVolume(a.expand(spec, at).value)
	a.decide(at, shown, typed[0])
	if len(parts) < 2 {
		return "", false
	}
	options := strings.Split(parts[len(parts)-1], ",")
	// Podman's O keeps writes in an overlay.
	readOnly = len(parts) > 2 && (slices.Contains(options, "ro") || slices.Contains(options, "O")) && !slices.Contains(options, "rw")
	switch {
	case parts[0] == "":
		a.add(unknownSetting, at, "a mount with an empty source")
	case isPath(parts[0]):
		a.bind(at, shown, parts[0], readOnly)
	default:
		return parts[0], readOnly
	}
	return "", false
}

// mount judges a value of --mount, which is one record of CSV.
func (a *auditor) mount(at origin, spec string) {
	fields, err := csv.NewReader(strings.NewReader(spec)).Read()
	if err != nil {
		a.add(unknownSetting, at, "a mount whose quotes do not match")
		return
	}
	kind := "volume"
	readOnly := false
	var source, device, options string
	for _, field := range fields {
		key, value, assigns := strings.Cut(strings.TrimSpace(field), "=")
		switch key = strings.ToLower(key); key {
		case "type":
			kind, _ = a.decide(at, "a mount's type", value)
		case "source", "src":
			source = value
		case "readonly", "ro":
			readOnly = !assigns || isTrue(value)
		case "rw", "readwrite":
			readOnly = assigns && isFalse(value)
		case "volume-opt":
			if name, value, _ := strings.Cut(value, "="); name == "device" {
				device = value
			} else {
				options += " " + name + "=" + value
			}
		default:
			a.decide(at, "a mount's option", key)
		}
	}
	switch kind = strings.ToLower(kind); {
	case listed("bind glob npipe", kind) && source != "", kind == "volume" && isPath(a.expand(source, at).value):
		a.hostPath(at, source, readOnly)
	case kind == "volume":
		a.volumeDevice(at, device, options, readOnly)
	case !listed("tmpfs ramfs image devpts artifact cluster "+unknown, kind):
		a.add(unknownSetting, at, "a mount's type or source")
	}
}

// hostPath judges a path as it was written.
func (a *auditor) hostPath(at origin, source string, readOnly bool) {
	expanded, _ := a.decide(at, source, source)
	a.bind(at, source, expanded, readOnly)
}

// volumeDevice judges what the local driver mounts for a named volume: a host path, an overlay of some, or a share.
func (a *auditor) volumeDevice(at origin, device, options string, readOnly bool) {
	a.scan(at, "a volume's options", options)
	for option := range strings.FieldsFuncSeq(options, func(r rune) bool { return r == ',' || r == ' ' }) {
		if key, dirs, _ := strings.Cut(strings.TrimPrefix(option, "o="), "="); listed("lowerdir upperdir", key) {
			for _, dir := range splitVolume(dirs) {
				a.hostPath(at, dir, key == "lowerdir")
			}
		}
	}
	switch {
	case listed("proc sysfs devtmpfs", device):
		a.add(systemMount, at, device)
	case device != "" && !listed("tmpfs overlay none", device):
		a.hostPath(at, device, readOnly)
	}
}

func isTrue(s string) bool  { return listed("true t 1 yes y on", strings.ToLower(s)) }
func isFalse(s string) bool { return listed("false f 0 no n off", strings.ToLower(s)) }
