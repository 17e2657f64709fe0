package env

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"syscall"

	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/textfile"
)

const maxFileSize = 1 << 20

func (s Sources) fileKey(ref *v1.FileKeySelector) (string, bool, error) {
	dir, err := s.VolumeDir(ref.VolumeName)
	if err != nil {
		return "", false, err
	}
	value, defined := "", false
	text, err := readInside(dir, ref.Path)
	if err == nil {
		value, defined, err = lookUp(text, ref.Key)
	}
	switch {
	case err != nil && (required(ref.Optional) || !errors.Is(err, fs.ErrNotExist)):
		return "", false, fmt.Errorf("env file %s in volume %s: %w", ref.Path, ref.VolumeName, err)
	case !defined && required(ref.Optional):
		return "", false, fmt.Errorf("env file %s in volume %s has no key %q", ref.Path, ref.VolumeName, ref.Key)
	}
	return value, defined, nil
}

// readInside reads a file that the pod wrote, which may be a link that leads out of its volume, or a pipe.
func readInside(dir, path string) (string, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	file, err := root.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxFileSize {
		return "", fmt.Errorf("it is not a regular file of at most %d bytes", maxFileSize)
	}
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize))
	if err == nil {
		data, err = textfile.Decode(data)
	}
	return string(data), err
}

// quotedEntry is KEY='VALUE', KEY= or nothing, with any comment and the line's end. As in a shell, a space after the
// equals sign ends the value, so that KEY= 'VALUE' has none.
var quotedEntry = regexp.MustCompile(
	`^[ \t]*(?:([^#=\s][^=\n]*)=(?:'([^']*)'[ \t]*(?:#.*)?|[ \t]+(?:#|(')).*|[ \t]*)|#.*)?(?:\n|$)`)

// lookUpQuoted reads the syntax that Kubernetes requires since 1.35. valid says that the whole file has it.
func lookUpQuoted(text, key string) (value string, defined, valid bool) {
	for text != "" {
		entry := quotedEntry.FindStringSubmatch(text)
		if entry == nil {
			return "", false, false
		}
		if misplaced := entry[3] != ""; !defined && !misplaced && strings.TrimSpace(entry[1]) == key {
			value, defined = entry[2], true
		}
		text = text[len(entry[0]):]
	}
	return value, defined, true
}

// lookUp finds the first value of a key. In a file with an unquoted value, as Kubernetes 1.34 has them, each line is
// KEY=VALUE and quotes are part of the value. An error never quotes a line, which may hold a secret.
func lookUp(text, key string) (value string, defined bool, _ error) {
	if value, defined, valid := lookUpQuoted(text, key); valid {
		return value, defined, nil
	}
	number := 0
	for line := range strings.Lines(text) {
		number++
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		name, value, assigns := strings.Cut(line, "=")
		if !assigns {
			return "", false, fmt.Errorf("line %d is not KEY=VALUE", number)
		}
		if strings.TrimSpace(name) == key {
			return strings.TrimSpace(value), true, nil
		}
	}
	return "", false, nil
}
