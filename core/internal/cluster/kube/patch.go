package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// PatchStatus writes a pod's or a node's status, labels and annotations. It sends only what differs from stored, so
// the fields that this build does not know stay. It fails with a conflict unless stored is current.
func (r Resource[T, P]) PatchStatus(ctx context.Context, stored, wanted P) (P, error) {
	patch, err := statusPatch(stored, wanted)
	if err != nil {
		return nil, fmt.Errorf("making a status patch: %w", err)
	}
	// An older API server would warn of each field that it drops.
	return r.into(ctx, r.scope(r.client.Patch(types.StrategicMergePatchType)).Name(stored.GetName()).
		SubResource("status").Param("fieldValidation", "Ignore").Body(patch))
}

// members is a JSON object.
type members map[string]json.RawMessage

// statusPatch is a strategic merge patch. The library that makes those would link all of OpenAPI.
func statusPatch[T any, P Object[T]](stored, wanted P) ([]byte, error) {
	type metadata struct {
		ResourceVersion string            `json:"resourceVersion,omitempty"`
		UID             types.UID         `json:"uid,omitempty"`
		Labels          map[string]string `json:"labels,omitempty"`
		Annotations     map[string]string `json:"annotations,omitempty"`
	}
	// The spec is left out, since it can be much longer than the rest.
	before, err := json.Marshal(reflect.ValueOf(stored).Elem().FieldByName("Status").Interface())
	after, wantedErr := json.Marshal(reflect.ValueOf(wanted).Elem().FieldByName("Status").Interface())
	if err := errors.Join(err, wantedErr); err != nil {
		return nil, err
	}
	was := metadata{Labels: stored.GetLabels(), Annotations: stored.GetAnnotations()}
	// As differences, the first two are sent, and the API server takes them as preconditions.
	is := metadata{stored.GetResourceVersion(), stored.GetUID(), wanted.GetLabels(), wanted.GetAnnotations()}
	from, to := members{"metadata": encode(was), "status": before}, members{"metadata": encode(is), "status": after}
	return encode(difference(from, to)), nil
}

func difference(before, after members) members {
	patch := members{}
	for key := range before {
		if after[key] == nil {
			patch[key] = json.RawMessage("null")
		}
	}
	for key, is := range after {
		switch was := before[key]; {
		case bytes.Equal(was, is):
		case was == nil || was[0] != is[0] || is[0] != '{' && is[0] != '[':
			patch[key] = is
		case is[0] == '{':
			patch[key] = encode(difference(decode[members](was), decode[members](is)))
		case key == "conditions":
			changes, order := conditionChanges(decode[[]members](was), decode[[]members](is))
			patch[key], patch["$setElementOrder/"+key] = encode(changes), encode(order)
		case key == "addresses" || key == "podIPs" || key == "hostIPs":
			// The API server would merge these, and lose their order and all but one address of each type.
			patch[key] = encode(append(decode[[]members](is), members{"$patch": encode("replace")}))
		default:
			patch[key] = is
		}
	}
	return patch
}

// conditionChanges leaves alone the conditions that are the same, which others may have written.
func conditionChanges(before, after []members) (changes, order []members) {
	index := func(list []members, condition members) int {
		return slices.IndexFunc(list, func(c members) bool { return bytes.Equal(c["type"], condition["type"]) })
	}
	changes = []members{}
	for _, is := range after {
		if index(order, is) >= 0 {
			continue
		}
		order = append(order, members{"type": is["type"]})
		if i := index(before, is); i < 0 {
			changes = append(changes, is)
		} else if change := difference(before[i], is); len(change) > 0 {
			change["type"] = is["type"]
			changes = append(changes, change)
		}
	}
	for _, was := range before {
		if index(after, was) < 0 {
			changes = append(changes, members{"type": was["type"], "$patch": encode("delete")})
		}
	}
	return changes, order
}

// encode and decode cannot fail on parts of an object that has been marshalled.
func encode[T any](value T) json.RawMessage {
	text, _ := json.Marshal(value)
	return text
}

func decode[T members | []members](text json.RawMessage) (value T) {
	_ = json.Unmarshal(text, &value)
	return value
}
