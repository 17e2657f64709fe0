package env

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kernlet/kernlet/core/internal/cluster/objects"
	"github.com/kernlet/kernlet/core/podspec/envvars"
)

func FuzzEnvFile(f *testing.F) {
	f.Add("# comment\n\n K = v \nbroken", "K")
	f.Fuzz(func(t *testing.T, text, key string) {
		if value, defined, _ := lookUp(text, key); defined && !strings.Contains(text, value) {
			t.Errorf("%q is not a value in %q", value, text)
		}
	})
}

func TestEnvFileSyntax(t *testing.T) {
	for text, want := range map[string]string{
		"# note\n\n A='1'\nK='a b' # note\nK='second'\n": "a b",
		"A='1\nK=2'\nB=\nK=' $x\n#y'":                    " $x\n#y",
		"K='secret'\nPORT='80'#http":                     "secret",
		"K='secret'\nX= 'y'":                             "secret",
		"K=#a":                                           "#a",
		"K= # note":                                      "",
		"A=1\nK='a b'\n":                                 "'a b'",
		"K=it's # so":                                    "it's # so",
	} {
		if got, defined, err := lookUp(text, "K"); got != want || !defined || err != nil {
			t.Errorf("%q: got %q, %t, %v; want %q", text, got, defined, err, want)
		}
	}
	if got, defined, _ := lookUp("K= 'y'", "K"); defined {
		t.Errorf("a value after a space counts, as %q", got)
	}
}

func get(_ context.Context, key objects.Key) (metav1.Object, error) {
	switch key.Resource + " " + key.Name {
	case "configmaps map":
		return &v1.ConfigMap{Data: map[string]string{"X": "map"}}, nil
	case "configmaps large":
		return &v1.ConfigMap{Data: map[string]string{"X": strings.Repeat("x", 1<<20)}}, nil
	case "secrets binary":
		return &v1.Secret{Data: map[string][]byte{"X": []byte("hunter\x002")}}, nil
	case "secrets latin":
		return &v1.Secret{Data: map[string][]byte{"X": []byte("caf\xe9")}}, nil
	}
	return nil, apierrors.NewNotFound(v1.Resource(key.Resource), key.Name)
}

func TestResolve(t *testing.T) {
	dir := t.TempDir()
	volume := filepath.Join(dir, "volume")
	err := errors.Join(os.Mkdir(volume, 0o700), os.WriteFile(filepath.Join(volume, "env"),
		[]byte("\uFEFF# made by init\r\nK=a=b\r\n"), 0o600),
		os.WriteFile(filepath.Join(dir, "outside"), []byte("K=secret"), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	sources := Sources{
		Pod: &v1.Pod{}, Get: get, HostIPs: func() []string { return nil },
		Allocatable: v1.ResourceList{v1.ResourceCPU: resource.MustParse("1500m")},
		Services:    envvars.Variables{"X": "service"}, VolumeDir: func(string) (string, error) { return volume, nil },
	}
	const from = `env: [{name: X, valueFrom: `
	for spec, want := range map[string]string{
		``:                                       "service",
		`envFrom: [{configMapRef: {name: map}}]`: "map",
		`envFrom: [{configMapRef: {name: map}}], env: [{name: X, value: "$(X)!"}]`: "map!",

		`envFrom: [` + strings.Repeat(`{prefix: A, configMapRef: {name: large}},`, 8) + `]`: "with envFrom[7], " +
			"the environment is over the limit of 8388608 bytes",

		`envFrom: [{secretRef: {name: map}}]`:    `secret "map" not found`,
		`envFrom: [{secretRef: {name: binary}}]`: "the value of the environment variable X contains a zero byte",
		`envFrom: [{secretRef: {name: latin}}]`: "the value of the environment variable X is not UTF-8; " +
			"mount binary data as a volume",
		from + `{configMapKeyRef: {name: map, key: k}}}]`:                  "couldn't find key k in ConfigMap /map",
		from + `{configMapKeyRef: {name: map, key: k, optional: true}}}]`:  "service",
		from + `{resourceFieldRef: {resource: limits.cpu}}}]`:              "2",
		from + `{resourceFieldRef: {resource: limits.cpu, divisor: 1m}}}]`: "1500",

		from + `{fieldRef: {fieldPath: status.hostIP}}}]`: "status.hostIP: the node's address is not known yet",

		from + `{fileKeyRef: {path: env, key: K}}}]`:                  "a=b",
		from + `{fileKeyRef: {path: none, key: K, optional: true}}}]`: "service",
		from + `{fileKeyRef: {volumeName: v, path: ../outside, key: K}}}]`: "env file ../outside in volume v: " +
			"openat ../outside: path escapes from parent",
	} {
		var c v1.Container
		if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &c); err != nil {
			t.Fatal(err)
		}
		variables, err := sources.Resolve(t.Context(), &c)
		got := variables["X"]
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}

func TestReferencesCannotMultiplyWithoutBound(t *testing.T) {
	c := v1.Container{Env: []v1.EnvVar{{Name: "A", Value: "x"}}}
	for range 100 {
		c.Env = append(c.Env, v1.EnvVar{Name: "A", Value: "$(A)$(A)$(A)"})
	}
	if _, err := (Sources{Pod: &v1.Pod{}}).Resolve(t.Context(), &c); err == nil ||
		!strings.Contains(err.Error(), "limit") {
		t.Errorf("got %v", err)
	}
}

func TestServiceVariables(t *testing.T) {
	services := NewServices()
	db := &v1.Service{Spec: v1.ServiceSpec{
		ClusterIP: "fd00::9", Ports: []v1.ServicePort{{Name: "my-sql", Port: 1, Protocol: v1.ProtocolTCP}},
	}}
	db.Name = "my-db"
	services.reset([]*v1.Service{db})
	got, err := services.For(t.Context(), &v1.Pod{})
	want := envvars.Variables{
		"MY_DB_SERVICE_HOST": "fd00::9", "MY_DB_SERVICE_PORT": "1", "MY_DB_SERVICE_PORT_MY_SQL": "1",
		"MY_DB_PORT":       "tcp://[fd00::9]:1",
		"MY_DB_PORT_1_TCP": "tcp://[fd00::9]:1", "MY_DB_PORT_1_TCP_PROTO": "tcp",
		"MY_DB_PORT_1_TCP_PORT": "1", "MY_DB_PORT_1_TCP_ADDR": "fd00::9",
	}
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	if got, _ := services.For(t.Context(), &v1.Pod{Spec: v1.PodSpec{EnableServiceLinks: new(false)}}); len(got) > 0 {
		t.Errorf("without links got %v", got)
	}
}
