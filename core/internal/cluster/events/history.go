package events

import (
	"container/list"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
)

const (
	// maxTopics bounds memory: the topic that has been silent longest is forgotten first.
	maxTopics = 1024
	// Past maxMessages different messages within similarWindow, a topic's events share one object.
	maxMessages   = 10
	similarWindow = 10 * time.Minute
	maxMessage    = 4096
	combined      = "(combined from similar events): "
)

// topic is what similar events have in common.
type topic struct {
	about             v1.ObjectReference
	eventType, reason string
}

// series is one Event object: a message and how often it came.
type series struct {
	topic       *topic
	message     string
	first, last time.Time
	count       int32

	queued  bool
	hold    *hold
	writes  int
	written time.Time
}

type topicSeries struct {
	topic  topic
	series []*series // the one past maxMessages is the combined one
}

// history folds repeated events into counts. It does no I/O.
type history struct {
	topics map[topic]*list.Element
	recent list.List // of *topicSeries, newest first
	newest time.Time
}

func (h *history) add(t topic, message string, now time.Time) *series {
	// A series is named after its first time, so no two may share one.
	if !now.After(h.newest) {
		now = h.newest.Add(time.Nanosecond)
	}
	h.newest = now
	if len(message) > maxMessage {
		message = message[:maxMessage] + "..."
	}
	message = strings.ToValidUTF8(message, "\uFFFD")
	group := h.touch(t)
	index := slices.IndexFunc(group.series, func(s *series) bool { return s.message == message })
	if index < 0 {
		group.series = slices.DeleteFunc(group.series, func(s *series) bool { return now.Sub(s.last) > similarWindow })
		if index = min(len(group.series), maxMessages); index == maxMessages {
			message = combined + message
		}
		if index == len(group.series) {
			group.series = append(group.series, &series{topic: &group.topic, first: now})
		}
	}
	s := group.series[index]
	s.message, s.last = message, now
	s.count++
	return s
}

func (h *history) touch(t topic) *topicSeries {
	element, known := h.topics[t]
	if !known {
		if len(h.topics) == maxTopics {
			delete(h.topics, h.recent.Remove(h.recent.Back()).(*topicSeries).topic)
		}
		element = h.recent.PushFront(&topicSeries{topic: t})
		h.topics[t] = element
	}
	h.recent.MoveToFront(element)
	return element.Value.(*topicSeries)
}
