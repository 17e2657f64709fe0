package csi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/kernlet/kernlet/sdk/volume"
)

const (
	recordFile = "vol_data.json"
	// spareFile is a second copy, since nothing else can name the volume of a pod that has been deleted.
	// Its state is always uncertain, so it is written once.
	spareFile = "vol_data.spare.json"
)

// readRecord needs one good file of the two. Its error matches fs.ErrNotExist only if both are missing.
func readRecord(ref volume.Ref) (record, error) {
	path := filepath.Join(ref.Dir(), recordFile)
	r, err := readFile(path)
	spare, spareErr := readFile(filepath.Join(ref.Dir(), spareFile))
	switch {
	case err == nil && spareErr == nil:
		// Only this field can be added later, if the driver's policy changes.
		r.AttachmentID = cmp.Or(r.AttachmentID, spare.AttachmentID)
		if spare.AttachmentID = r.AttachmentID; r.spare() != spare {
			return record{}, fmt.Errorf("%s: it differs from %s", path, spareFile)
		}
		return r, nil
	case err == nil:
		return r, nil
	case spareErr == nil:
		return spare, nil
	case errors.Is(err, fs.ErrNotExist) && !errors.Is(spareErr, fs.ErrNotExist):
		return record{}, spareErr
	}
	return record{}, err
}

func readFile(path string) (record, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return record{}, err
	}
	r, err := parseRecord(data)
	if err != nil {
		return r, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

func (r record) spare() record {
	r.State = uncertain
	return r
}

// write touches only a file that says something else.
func (r record) write(ref volume.Ref) error {
	if err := r.spare().writeFile(filepath.Join(ref.Dir(), spareFile)); err != nil {
		return err
	}
	return r.writeFile(filepath.Join(ref.Dir(), recordFile))
}

func (r record) writeFile(path string) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	data = append(data, '\n')
	old, err := os.ReadFile(path)
	if bytes.Equal(old, data) {
		return nil
	}
	_, damage := parseRecord(old)
	damaged := damage != nil && !errors.Is(err, fs.ErrNotExist)

	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if damaged {
		// For whoever wants to know what happened.
		if err := os.Rename(path, path+".damaged"); err != nil {
			return err
		}
	}
	return os.Rename(file.Name(), path)
}
