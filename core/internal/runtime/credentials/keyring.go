// Package credentials finds the logins to try for an image pull: in the pod's imagePullSecrets,
// in the node's Docker config and from exec credential providers. They are never logged or stored.
package credentials

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	v1 "k8s.io/api/core/v1"
	configv1 "k8s.io/kubelet/config/v1"

	"github.com/kernlet/kernlet/core/internal/cluster/events"
	"github.com/kernlet/kernlet/core/internal/cluster/objects"
	"github.com/kernlet/kernlet/core/textfile"
)

const maxFileSize = 10 << 20

// Options configures a Keyring.
type Options struct {
	// Objects keeps a pod's pull secrets through an API server outage.
	Objects *objects.Cache
	// DockerConfigs are the files to look for; the first that exists is used.
	DockerConfigs []string
	// ProviderConfig is a CredentialProviderConfig file, or a folder of them.
	ProviderConfig, ProviderBinDir string
	// Decode reads one of those files strictly, and names the line of each problem.
	Decode func(path string, text []byte) (configv1.CredentialProviderConfig, error)
	Events events.Recorder
	// Log, if set, is warned of settings that have no effect.
	Log hclog.Logger
}

// DockerConfigs returns the places where a kubelet with that root folder looks.
func DockerConfigs(rootDir string) []string {
	home, _ := os.UserHomeDir()
	top := string(filepath.Separator)
	return []string{
		filepath.Join(rootDir, "config.json"), "config.json",
		filepath.Join(home, ".docker", "config.json"), filepath.Join(top, ".docker", "config.json"),
		filepath.Join(rootDir, ".dockercfg"), ".dockercfg",
		filepath.Join(home, ".dockercfg"), filepath.Join(top, ".dockercfg"),
	}
}

// DockerConfigTexts returns what those files hold. One that cannot be read gave no login to a pull either.
func DockerConfigTexts(rootDir string) (texts []string) {
	for _, path := range DockerConfigs(rootDir) {
		if text, err := textfile.Read(path, maxFileSize); err == nil {
			texts = append(texts, string(text))
		}
	}
	return texts
}

// Keyring finds logins. It reads Secrets and files at each pull, so a change applies at once.
type Keyring struct {
	options   Options
	providers []*provider
}

// New checks the providers' config and programs, and runs none of them.
func New(options Options) (*Keyring, error) {
	providers, err := loadProviders(options)
	if err != nil {
		return nil, err
	}
	return &Keyring{options: options, providers: providers}, nil
}

// For returns the logins to try in order; none means an anonymous pull. A source that fails
// becomes an event on the pod, and the others are still tried.
func (k *Keyring) For(ctx context.Context, pod *v1.Pod, image string) (found []Login) {
	name, err := repositoryOf(image)
	if err != nil {
		return nil // the pull reports it
	}
	repository := parseLocation(name)
	take := func(reason, source string, all logins, owner Owner, err error) {
		if err != nil && ctx.Err() == nil {
			k.options.Events.Record(events.Pod(pod, ""), v1.EventTypeWarning, reason,
				fmt.Sprintf("%s: %v; the pull may fail without it", source, err))
		}
		for _, auth := range all.matching(repository) {
			found = append(found, Login{auth, owner})
		}
	}
	for _, secret := range pod.Spec.ImagePullSecrets {
		if secret.Name != "" {
			all, owner, err := k.fromSecret(ctx, pod, secret.Name)
			take("FailedToRetrieveImagePullSecret", "Image pull secret "+secret.Name, all, owner, err)
		}
	}
	for _, path := range k.options.DockerConfigs {
		text, err := textfile.Read(path, maxFileSize)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var all logins
		if err == nil {
			all, err = parseDockerConfig(text, filepath.Base(path) == ".dockercfg")
		}
		take("FailedToReadDockerConfig", "The node's Docker config "+path, all, Owner{}, err)
		break
	}
	for _, provider := range k.providers {
		all, owner, err := provider.logins(ctx, k.options.Objects, pod, name)
		take("FailedCredentialProvider", "Credential provider "+provider.Name, all, owner, err)
	}
	return found
}

func (k *Keyring) fromSecret(ctx context.Context, pod *v1.Pod, name string) (all logins, _ Owner, _ error) {
	key := objects.Key{Resource: "secrets", Namespace: pod.Namespace, Name: name}
	object, err := k.options.Objects.Get(ctx, pod.UID, key)
	secret, _ := object.(*v1.Secret)
	switch {
	case err != nil:
		return nil, Owner{}, err
	case secret.Type == v1.SecretTypeDockerConfigJson:
		all, err = parseDockerConfig(secret.Data[v1.DockerConfigJsonKey], false)
	case secret.Type == v1.SecretTypeDockercfg:
		all, err = parseDockerConfig(secret.Data[v1.DockerConfigKey], true)
	default:
		err = fmt.Errorf("its type is %s, not %s", secret.Type, v1.SecretTypeDockerConfigJson)
	}
	return all, ownerOf(Secret, secret), err
}
