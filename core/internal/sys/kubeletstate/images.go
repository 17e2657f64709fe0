package kubeletstate

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubelet/config/v1beta1"

	"github.com/kernlet/kernlet/core/internal/sys/checkpoint"
)

// Since 1.35, the kubelet has a file for each image that it has pulled and for each pull that is under way.
const (
	pulledImages = "image_manager/pulled/"
	imagePulls   = "image_manager/pulling/"
	hashPrefix   = "sha256-"
)

// ImageHash names the files about an image, from its ID, and those about a pull, from the image's name.
func ImageHash(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// ImageFile is the content of such a file, which is empty if the file is damaged.
type ImageFile[T v1beta1.ImagePulledRecord | v1beta1.ImagePullIntent] struct {
	Content T
	Written time.Time
}

// PulledImages returns the records by their ImageHash.
func (r Root) PulledImages() (map[string]ImageFile[v1beta1.ImagePulledRecord], error) {
	return readImageFiles[v1beta1.ImagePulledRecord](r, pulledImages)
}

// ImagePulls returns the pulls that have not ended, by their ImageHash.
func (r Root) ImagePulls() (map[string]ImageFile[v1beta1.ImagePullIntent], error) {
	return readImageFiles[v1beta1.ImagePullIntent](r, imagePulls)
}

func readImageFiles[T v1beta1.ImagePulledRecord | v1beta1.ImagePullIntent](
	r Root, dir string,
) (map[string]ImageFile[T], error) {
	entries, err := os.ReadDir(r.path(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	files := map[string]ImageFile[T]{}
	for _, entry := range entries {
		hash, isRecord := strings.CutPrefix(entry.Name(), hashPrefix)
		if info, err := entry.Info(); err == nil && isRecord && !strings.HasSuffix(hash, ".tmp") {
			file := ImageFile[T]{Written: info.ModTime()}
			if intact, err := read[T](r, dir+entry.Name()); err == nil {
				file.Content = intact
			}
			files[hash] = file
		}
	}
	return files, nil
}

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: v1beta1.SchemeGroupVersion.String(), Kind: kind}
}

// WritePulledImage says who may use an image, under each of its repositories.
func (r Root) WritePulledImage(id string, access map[string]v1beta1.ImagePullCredentials) error {
	return write(r, pulledImages+hashPrefix+ImageHash(id), v1beta1.ImagePulledRecord{
		TypeMeta: typeMeta("ImagePulledRecord"), ImageRef: id, CredentialMapping: access, LastUpdatedTime: metav1.Now(),
	})
}

// WriteImagePull says that an image of this name is not a preloaded one.
func (r Root) WriteImagePull(name string) error {
	return write(r, imagePulls+hashPrefix+ImageHash(name),
		v1beta1.ImagePullIntent{TypeMeta: typeMeta("ImagePullIntent"), Image: name})
}

// RemovePulledImage removes a record, if there is one.
func (r Root) RemovePulledImage(hash string) error {
	return checkpoint.Disk(nil).Remove(r.path(pulledImages + hashPrefix + hash))
}

// RemoveImagePull removes the file of a pull, if there is one.
func (r Root) RemoveImagePull(hash string) error {
	return checkpoint.Disk(nil).Remove(r.path(imagePulls + hashPrefix + hash))
}
