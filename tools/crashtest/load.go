package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/tools/internal/mosquitto"
)

// backlog is how far a producer runs ahead of its results.
const backlog = 300

// body is mostly small. Now and then it is so large that the store spools it.
func body(n int) string {
	pad := n % 400
	if n%97 == 0 {
		pad = 200_000
	}
	return fmt.Sprintf(`{"n":%d,"pad":"%s"}`, n, strings.Repeat("x", pad))
}

// load starts the producers, and returns what stops them.
func (w *world) load(broker *mosquitto.Broker, door string) (stop func() error, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	var producers errgroup.Group
	stop = func() error {
		cancel()
		return producers.Wait()
	}
	client, err := broker.Connect()
	if err != nil {
		return stop, err
	}
	// offer reports whether the message was acknowledged.
	produce := func(workers int, offer func(body string) (bool, error), streams ...string) {
		var last atomic.Int64
		for range workers {
			producers.Go(func() error { return w.produce(ctx, &last, offer, streams) })
		}
	}
	publish := func(topics ...string) func(string) (bool, error) {
		return func(body string) (ok bool, err error) {
			for i := 0; i < len(topics) && err == nil; i++ {
				err = mosquitto.Wait(client.Publish(topics[i], 1, false, body))
			}
			return true, err
		}
	}
	produce(4, publish("in/relay"), "relay")
	produce(1, publish("in/serial"), "serial", "sink")
	produce(1, publish("in/counter"), "counter")
	produce(1, publish("in/left", "in/right"), "join")
	produce(16, poster("http://"+door+"/"), "probed")
	produce(1, w.dropper(), "files")
	return stop, nil
}

func (w *world) produce(ctx context.Context, last *atomic.Int64, offer func(string) (bool, error), streams []string) error {
	for ctx.Err() == nil {
		if w.missing(streams[0]) >= backlog {
			time.Sleep(10 * time.Millisecond)
			continue
		}
		n := int(last.Add(1))
		ok, err := offer(body(n))
		if err != nil {
			return err
		}
		if ok {
			w.acknowledged(n, streams)
		} else {
			time.Sleep(10 * time.Millisecond)
		}
	}
	return nil
}

func poster(url string) func(string) (bool, error) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}, Timeout: time.Minute}
	return func(body string) (bool, error) {
		response, err := client.Post(url, "application/json", strings.NewReader(body))
		if err != nil {
			return false, nil // the appliance is dead, and has promised nothing
		}
		return response.StatusCode == http.StatusAccepted, response.Body.Close()
	}
}

func (w *world) dropper() func(string) (bool, error) {
	files := 0
	return func(body string) (bool, error) {
		time.Sleep(20 * time.Millisecond)
		files++
		draft := filepath.Join(w.site, "draft")
		if err := os.WriteFile(draft, []byte(body), 0o600); err != nil {
			return false, err
		}
		return true, os.Rename(draft, filepath.Join(w.site, "in", fmt.Sprint(files, ".json")))
	}
}
