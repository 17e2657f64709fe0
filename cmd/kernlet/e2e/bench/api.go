package main

import (
	"context"
	"log"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

// apiClient follows the nodes and the default namespace's pods.
type apiClient struct {
	corev1.CoreV1Interface
	pods  *watched[*v1.Pod]
	nodes *watched[*v1.Node]
}

func dialAPI() *apiClient {
	config := must(clientcmd.BuildConfigFromFlags("", configDir+"admin.conf"))
	config.QPS = -1
	client := must(corev1.NewForConfig(config))
	return &apiClient{
		client, watch(client, "pods", metav1.NamespaceDefault, &v1.Pod{}), watch(client, "nodes", "", &v1.Node{}),
	}
}

type object interface {
	runtime.Object
	metav1.Object
}

// watched holds the objects of one resource, by name.
type watched[T object] struct {
	changed *sync.Cond
	objects map[string]T
	updates int
}

func watch[T object](client corev1.CoreV1Interface, resource, namespace string, example T) *watched[T] {
	w := &watched[T]{changed: sync.NewCond(new(sync.Mutex)), objects: map[string]T{}}
	change := func(edit func()) {
		w.changed.L.Lock()
		defer w.changed.L.Unlock()
		edit()
		w.changed.Broadcast()
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.RESTClient(), resource, namespace, fields.Everything()),
		ObjectType:    example,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(added any) { change(func() { w.objects[added.(T).GetName()] = added.(T) }) },
			UpdateFunc: func(_, now any) { change(func() { w.objects[now.(T).GetName()] = now.(T); w.updates++ }) },
			DeleteFunc: func(gone any) {
				change(func() { delete(w.objects, must(cache.DeletionHandlingObjectToName(gone)).Name) })
			},
		},
	})
	go informer.RunWithContext(context.Background())
	poll(informer.HasSynced)
	return w
}

// await gives done nil for an object that does not exist.
func (w *watched[T]) await(name string, done func(T) bool) T {
	defer time.AfterFunc(patience, func() { log.Panicf("%s never got there", name) }).Stop()
	w.changed.L.Lock()
	defer w.changed.L.Unlock()
	for !done(w.objects[name]) {
		w.changed.Wait()
	}
	return w.objects[name]
}

func (w *watched[T]) updated() int {
	w.changed.L.Lock()
	defer w.changed.L.Unlock()
	return w.updates
}

func isReady(pod *v1.Pod) bool {
	return pod != nil && slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool {
		return c.Type == v1.PodReady && c.Status == v1.ConditionTrue
	})
}

func hasSucceeded(pod *v1.Pod) bool { return pod != nil && pod.Status.Phase == v1.PodSucceeded }

func isNodeReady(node *v1.Node) bool {
	return node != nil && slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
		return c.Type == v1.NodeReady && c.Status == v1.ConditionTrue
	})
}

// run creates a pod and waits until it is done.
func (c *apiClient) run(pod *v1.Pod, done func(*v1.Pod) bool) *v1.Pod {
	must(c.Pods(metav1.NamespaceDefault).Create(context.Background(), pod, metav1.CreateOptions{}))
	return c.pods.await(pod.Name, done)
}

func (c *apiClient) deletePod(name string) {
	check(c.Pods(metav1.NamespaceDefault).Delete(context.Background(), name, metav1.DeleteOptions{}))
	c.pods.await(name, func(pod *v1.Pod) bool { return pod == nil })
}

// deleteNode also deletes any mirror pod that is left.
func (c *apiClient) deleteNode() {
	ctx := context.Background()
	check(c.Pods(metav1.NamespaceDefault).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
	check(c.Nodes().Delete(ctx, nodeName, metav1.DeleteOptions{}))
	c.nodes.await(nodeName, func(node *v1.Node) bool { return node == nil })
}
