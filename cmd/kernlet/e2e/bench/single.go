package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	image     = "localhost:5000/busybox:1"
	idleShell = "trap 'exit 0' TERM; sleep 9999 & wait"
)

func newPod(name, script string) *v1.Pod {
	return &v1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1.PodSpec{
			NodeName: nodeName, RestartPolicy: v1.RestartPolicyNever,
			Containers: []v1.Container{{Name: "c", Image: image, Command: []string{"sh", "-c", script}}},
		},
	}
}

// single alternates the floors and the agent, so that all see the same noise. Each start finds the machine at rest.
func (t turn) single() {
	const rest = 200 * time.Millisecond
	for i := range t.samples {
		for _, kind := range floors() {
			var remove func()
			time.Sleep(rest)
			t.figures.time(kind+"_start_ms", func() { remove = t.runFloor(kind, fmt.Sprint(kind, "-", i)) })
			remove()
		}

		pod := newPod(fmt.Sprint("single-", i), idleShell)
		time.Sleep(rest)
		t.figures.time("start_ms", func() { t.api.run(pod, isReady) })
		t.jitter(i)
		t.figures.time("delete_ms", func() { t.api.deletePod(pod.Name) })

		pod = newPod(fmt.Sprint("job-", i), "true")
		time.Sleep(rest)
		t.figures.time("job_ms", func() { t.api.run(pod, hasSucceeded) })
		t.api.deletePod(pod.Name)

		pod = newPod(fmt.Sprint("init-", i), idleShell)
		for _, name := range []string{"i0", "i1", "i2"} {
			pod.Spec.InitContainers = append(pod.Spec.InitContainers,
				v1.Container{Name: name, Image: image, Command: []string{"true"}})
		}
		time.Sleep(rest)
		t.figures.time("start_3_init_ms", func() { t.api.run(pod, isReady) })
		t.api.deletePod(pod.Name)
		t.jitter(i)
	}
}

// staticRestart puts a manifest back as soon as its container has exited: the same UID starts again
// while its last life is still being cleaned up.
// The kubelet sometimes never starts it again. Such a sample is counted apart, and the next has a pod of another name.
func (t turn) staticRestart() {
	const path, staged = configDir + "manifests/again.json", configDir + "again.json"
	stuck := 0
	name := func() string { return fmt.Sprint("again-", stuck) }
	running := func() bool { return t.runtimes.isRunning(name() + "-" + nodeName) }
	put := func() {
		pod := newPod(name(), idleShell)
		pod.Spec.NodeName, pod.Spec.RestartPolicy = "", v1.RestartPolicyAlways
		check(os.WriteFile(staged, must(json.Marshal(pod)), 0o644))
		check(os.Rename(staged, path))
		giveUp := time.Now().Add(30 * time.Second)
		poll(func() bool { return running() || time.Now().After(giveUp) })
	}
	remove := func() {
		check(os.Remove(path))
		poll(func() bool { return !running() })
	}
	put()
	for i := 0; i == stuck || i < min(t.samples, 4); i++ {
		time.Sleep(time.Second)
		t.jitter(i)
		remove()
		if took := millis(put); running() {
			t.figures.add("static_restart_ms", took)
		} else if stuck++; stuck > 2*t.samples {
			log.Panic("no static pod starts again")
		} else {
			put()
		}
	}
	remove()
	t.figures.add("static_restarts_stuck", float64(stuck))
}

func (t turn) configMapUpdate() {
	ctx, configMaps := context.Background(), t.api.ConfigMaps(metav1.NamespaceDefault)
	settings := &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}, Data: map[string]string{"key": "old"}}
	must(configMaps.Create(ctx, settings, metav1.CreateOptions{}))
	pod := newPod("reader", idleShell)
	source := &v1.ConfigMapVolumeSource{LocalObjectReference: v1.LocalObjectReference{Name: settings.Name}}
	pod.Spec.Volumes = []v1.Volume{{Name: "v", VolumeSource: v1.VolumeSource{ConfigMap: source}}}
	pod.Spec.Containers[0].VolumeMounts = []v1.VolumeMount{{Name: "v", MountPath: "/v"}}
	file := fmt.Sprintf("%s/pods/%s/volumes/kubernetes.io~configmap/v/key", rootDir, t.api.run(pod, isReady).UID)
	time.Sleep(5 * time.Second)
	t.figures.time("configmap_update_ms", func() {
		settings.Data["key"] = "new"
		must(configMaps.Update(ctx, settings, metav1.UpdateOptions{}))
		poll(func() bool { return read(file) == "new" })
	})
	t.api.deletePod(pod.Name)
	check(configMaps.Delete(ctx, settings.Name, metav1.DeleteOptions{}))
}
