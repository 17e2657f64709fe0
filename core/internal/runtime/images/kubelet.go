package images

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/kubelet/config/v1beta1"

	"github.com/kernlet/kernlet/core/internal/runtime/credentials"
	"github.com/kernlet/kernlet/core/internal/sys/kubeletstate"
)

// maxHandedBack is well below the 100 at which the kubelet stops accepting a Secret that has no hash.
const maxHandedBack = 50

// Inherit uses the kubelet's record of each image for which kernlet has no newer one, so that a takeover opens no
// private image. Those files stay for as long as their images do, in case the kubelet returns without a hand-back.
func (r *Records) Inherit(kubelet kubeletstate.Root) error {
	pulled, err := kubelet.PulledImages()
	pulling, pullingErr := kubelet.ImagePulls()
	if err := errors.Join(err, pullingErr); err != nil {
		return fmt.Errorf("reading the kubelet's records of image pulls: %w", err)
	}
	r.mu.Lock()
	r.kubelet = kubelet
	for hash, theirs := range pulled {
		if own, err := os.Stat(filepath.Join(r.dir, fileOfHash(hash))); err != nil || !own.ModTime().After(theirs.Written) {
			r.images[fileOfHash(hash)] = entry{record: fromKubelet(theirs.Content)}
		}
	}
	for _, theirs := range pulling {
		if name, err := reference.ParseDockerRef(theirs.Content.Image); err == nil && r.intents[name.String()] == nil {
			r.intents[name.String()] = &intent{doubted: time.Now()}
		}
	}
	r.mu.Unlock()
	// An intent that was read again at each start would never be settled.
	if err = r.save(); err == nil {
		for hash := range pulling {
			err = errors.Join(err, kubelet.RemoveImagePull(hash))
		}
	}
	if err != nil {
		r.log.Warn("could not take over the kubelet's unfinished pulls; the next start tries again", "cause", err)
	}
	return nil
}

// fromKubelet leaves the hashes behind, since the kubelet's have no salt.
func fromKubelet(theirs v1beta1.ImagePulledRecord) (known record) {
	add := func(kind, namespace, name, uid string) {
		known.add(grant{Owner: credentials.Owner{Kind: kind, Namespace: namespace, Name: name, UID: types.UID(uid)}})
	}
	for _, access := range theirs.CredentialMapping {
		if access.NodePodsAccessible {
			return record{Public: true}
		}
		for _, secret := range access.KubernetesSecrets {
			add(credentials.Secret, secret.Namespace, secret.Name, secret.UID)
		}
		for _, account := range access.KubernetesServiceAccounts {
			add(credentials.ServiceAccount, account.Namespace, account.Name, account.UID)
		}
	}
	return known
}

// HandBack writes the kubelet's record of each private image and unfinished pull. A public image gets none, since the
// kubelet then takes it for a preloaded one, under whatever name a pod gives it.
func (r *Records) HandBack(kubelet kubeletstate.Root, present []*runtimeapi.Image) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, image := range present {
		if known, found := r.images[fileOf(image.GetId())]; found && known.Public {
			err = errors.Join(err, kubelet.RemovePulledImage(kubeletstate.ImageHash(image.GetId())))
		} else if found && !known.Preloaded {
			err = errors.Join(err, kubelet.WritePulledImage(image.GetId(), known.forKubelet(image)))
		}
	}
	for name := range r.intents {
		err = errors.Join(err, kubelet.WriteImagePull(name))
	}
	return err
}

// forKubelet has each form of each name, because the kubelet looks up the one that a pod writes.
func (r *record) forKubelet(image *runtimeapi.Image) map[string]v1beta1.ImagePullCredentials {
	var access v1beta1.ImagePullCredentials
	for _, g := range r.Grants[max(len(r.Grants)-maxHandedBack, 0):] {
		if g.Kind == credentials.Secret {
			access.KubernetesSecrets = append(access.KubernetesSecrets,
				v1beta1.ImagePullSecret{Namespace: g.Namespace, Name: g.Name, UID: string(g.UID)})
		} else {
			access.KubernetesServiceAccounts = append(access.KubernetesServiceAccounts,
				v1beta1.ImagePullServiceAccount{Namespace: g.Namespace, Name: g.Name, UID: string(g.UID)})
		}
	}
	byRepository := map[string]v1beta1.ImagePullCredentials{}
	for _, name := range slices.Concat(image.GetRepoTags(), image.GetRepoDigests()) {
		if named, err := reference.ParseNormalizedNamed(name); err == nil {
			byRepository[named.Name()], byRepository[reference.FamiliarName(named)] = access, access
			byRepository[strings.Replace(named.Name(), "docker.io/library/", "docker.io/", 1)] = access
		}
	}
	return byRepository
}

// removeInherited keeps the kubelet's record of an image that is gone from counting for one that comes back.
func (r *Records) removeInherited(file string) error {
	if r.kubelet == "" {
		return nil
	}
	return r.kubelet.RemovePulledImage(strings.TrimSuffix(strings.TrimPrefix(file, recordPrefix), ".json"))
}
