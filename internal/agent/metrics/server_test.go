package metrics

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
)

// stalledScraper takes no page until it is released.
type stalledScraper struct {
	http.ResponseWriter
	stall func()
}

func (s stalledScraper) Write(page []byte) (int, error) {
	s.stall()
	return s.ResponseWriter.Write(page)
}

func TestScrapesPastTheLimitAreRefused(t *testing.T) {
	r := newRig(t, 1)
	r.pass(0)
	handler := r.exporter.handler()
	status := func(path string) int {
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
		return answer.Code
	}
	var scrapes sync.WaitGroup
	stalled, release := make(chan struct{}), make(chan struct{})
	for range maxScrapes {
		scraper := stalledScraper{httptest.NewRecorder(), sync.OnceFunc(func() { stalled <- struct{}{}; <-release })}
		scrapes.Go(func() { handler.ServeHTTP(scraper, httptest.NewRequest(http.MethodGet, "/metrics", nil)) })
		<-stalled
	}
	if scrape, probe := status("/metrics"), status("/health"); scrape != http.StatusServiceUnavailable || probe != http.StatusOK {
		t.Errorf("one more scrape gets %d, and the probe %d", scrape, probe)
	}
	close(release)
	scrapes.Wait()
	if got := status("/metrics"); got != http.StatusOK {
		t.Errorf("once the others have ended, a scrape gets %d", got)
	}
}
