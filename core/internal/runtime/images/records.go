package images

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/runtime/credentials"
	"github.com/kernlet/kernlet/core/internal/sys/checkpoint"
	"github.com/kernlet/kernlet/core/internal/sys/kubeletstate"
)

const (
	recordsVersion = 1
	recordPrefix   = "image-"
	intentsFile    = "pulling.json"
)

// Records keeps, in memory and in a folder, which images kernlet pulled and with whose logins.
// A nil Records keeps nothing.
type Records struct {
	dir  string
	disk checkpoint.Disk
	log  hclog.Logger
	// kubelet is set by Inherit, before anything else is called.
	kubelet kubeletstate.Root

	// saving is held for a whole save, and guards saved: the intents that are on disk.
	saving sync.Mutex
	saved  map[string][]string

	mu sync.Mutex
	// images and unsaved are by file name, which tells the image of a file even if it is damaged.
	images  map[string]entry
	unsaved map[string]bool
	// intents is by the image's full name.
	intents map[string]*intent
}

type entry struct {
	record
	used time.Time
}

func fileOf(id string) string { return fileOfHash(kubeletstate.ImageHash(id)) }

func fileOfHash(hash string) string { return recordPrefix + hash + ".json" }

// RecordsDir returns the records' folder on a node with this root folder.
func RecordsDir(root string) string { return filepath.Join(root, "kernlet", "image-pulls") }

// OpenRecords reads the folder, which need not exist.
func OpenRecords(dir string, log hclog.Logger) (*Records, error) {
	r := &Records{
		dir: dir, log: log, images: map[string]entry{}, unsaved: map[string]bool{}, intents: map[string]*intent{},
	}
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reading the records of image pulls: %w", err)
	}
	r.disk.Sweep(dir)
	for _, file := range files {
		var err error
		if path := filepath.Join(dir, file.Name()); file.Name() == intentsFile {
			r.saved, err = checkpoint.Load[map[string][]string](path, recordsVersion)
		} else if strings.HasPrefix(file.Name(), recordPrefix) {
			var known record
			if known, err = checkpoint.Load[record](path, recordsVersion); err != nil {
				known = record{} // pulled, and nobody is known to be entitled to it
			}
			r.images[file.Name()] = entry{record: known}
		}
		if err != nil {
			log.Warn("could not read a record of image pulls", "cause", err)
		}
	}
	for name, preloaded := range r.saved {
		r.intents[name] = &intent{preloaded: preloaded, doubted: time.Now()}
	}
	return r, nil
}

// lookUp tells who is entitled to an image, and whether it is sure not to have come from a pull.
func (r *Records) lookUp(name string, image *runtimeapi.Image) (_ record, preloaded bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lookUpLocked(name, image)
}

func (r *Records) lookUpLocked(name string, image *runtimeapi.Image) (_ record, preloaded bool) {
	if known, found := r.images[fileOf(image.GetId())]; found {
		return known.record, known.Preloaded
	}
	for intended, i := range r.intents {
		if (intended == name || mayComeFrom(image, intended)) && !slices.Contains(i.preloaded, image.GetId()) {
			return record{}, false
		}
	}
	return record{}, true
}

// pulled notes that the registry gave an image for a login. If that is private, it comes before end.
func (r *Records) pulled(name, id string, login credentials.Login) {
	switch {
	case r == nil:
	case !login.Private():
		r.update(id, func(known *record) { *known = record{Public: true} })
	default:
		known := r.update(id, func(known *record) {
			known.Preloaded = known.Preloaded || slices.Contains(r.intents[name].preloaded, id)
			if !known.Public && known.Salt == nil {
				known.Salt = []byte(rand.Text())
			}
		})
		if !known.Public && !known.hasOwner(login) {
			g := known.grantFor(login)
			r.update(id, func(known *record) { known.add(g) })
		}
	}
}

// update changes an image's record, or makes one. No pod waits for the disk.
func (r *Records) update(id string, change func(*record)) record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.updateLocked(id, change)
}

func (r *Records) updateLocked(id string, change func(*record)) record {
	file := fileOf(id)
	old, found := r.images[file]
	next := old.record
	change(&next)
	if r.images[file] = (entry{next, time.Now()}); !found || !reflect.DeepEqual(old.record, next) {
		r.unsaved[file] = true
		go r.saveOrLog()
	}
	return next
}

// Prune takes all images that the runtime had at some time since the one given, and forgets the others.
func (r *Records) Prune(present []*runtimeapi.Image, since time.Time) {
	r.mu.Lock()
	r.pruneLocked(present, since)
	r.mu.Unlock()
	r.saveOrLog()
}

func (r *Records) pruneLocked(present []*runtimeapi.Image, since time.Time) {
	r.settleIntents(present, since)
	kept := map[string]bool{}
	for _, image := range present {
		kept[fileOf(image.GetId())] = true
	}
	for file, known := range r.images {
		if !kept[file] && known.used.Before(since) {
			delete(r.images, file)
			r.unsaved[file] = true
		}
	}
}

func (r *Records) saveOrLog() {
	if err := r.save(); err != nil {
		r.log.Warn("could not save the records of image pulls; the next pull or image collection tries again", "cause", err)
	}
}

// save writes what has changed. The intents come last, since one may go only once its image's record is safe.
func (r *Records) save() error {
	r.saving.Lock()
	defer r.saving.Unlock()
	r.mu.Lock()
	unsaved, images, intents := r.unsaved, maps.Clone(r.images), map[string][]string{}
	for name, i := range r.intents {
		intents[name] = i.preloaded
	}
	r.unsaved = map[string]bool{}
	r.mu.Unlock()
	if len(unsaved) == 0 && maps.EqualFunc(intents, r.saved, slices.Equal) {
		return nil
	}
	err := r.write(unsaved, images, intents)
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		maps.Copy(r.unsaved, unsaved)
	}
	return err
}

func (r *Records) write(files map[string]bool, images map[string]entry, intents map[string][]string) error {
	err := r.disk.MkdirAll(r.dir, 0o700)
	for file := range files {
		if known, found := images[file]; found {
			err = errors.Join(err, checkpoint.SaveTo(r.disk, filepath.Join(r.dir, file), recordsVersion, known.record))
		} else {
			err = errors.Join(err, r.removeInherited(file), r.disk.Remove(filepath.Join(r.dir, file)))
		}
	}
	if err != nil || maps.EqualFunc(intents, r.saved, slices.Equal) {
		return err
	}
	if err := checkpoint.SaveTo(r.disk, filepath.Join(r.dir, intentsFile), recordsVersion, intents); err != nil {
		r.saved = map[string][]string{"": nil} // the file may be old or new, so it equals no intents
		return err
	}
	r.saved = intents
	return nil
}
