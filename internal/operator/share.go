package operator

import (
	"reflect"
	"slices"
	"sync"
)

// common has the text that a fleet's objects repeat, which is most of their labels.
var common = textPool{texts: map[string]string{}}

// textPool keeps one copy of each text. It begins again when it is full, as some texts are one node's alone.
type textPool struct {
	mu    sync.Mutex
	texts map[string]string
}

const maxTexts = 4096

func (p *textPool) share(texts ...*string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.texts) > maxTexts {
		clear(p.texts)
	}
	for _, text := range texts {
		if shared, found := p.texts[*text]; found {
			*text = shared
		} else {
			p.texts[*text] = *text
		}
	}
}

func (p *textPool) labels(labels map[string]string) map[string]string {
	if labels == nil {
		return nil
	}
	shared := make(map[string]string, len(labels))
	for key, value := range labels {
		p.share(&key, &value)
		shared[key] = value
	}
	return shared
}

// listPool keeps one copy of each of the last few lists, as a fleet has few kinds of node.
type listPool[T any] struct {
	mu    sync.Mutex
	lists [][]T
}

const maxLists = 16

func (p *listPool[T]) share(list *[]T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.lists, func(known []T) bool { return reflect.DeepEqual(known, *list) }); i >= 0 {
		*list = p.lists[i]
	} else {
		p.lists = slices.Insert(p.lists[:min(len(p.lists), maxLists-1)], 0, slices.Clip(*list))
	}
}
