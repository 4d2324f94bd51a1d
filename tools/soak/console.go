package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// console is the address of the appliance's console, through which the soak looks and steers.
type console string

// fields are the arguments of an operation.
type fields = map[string]any

func (c console) request(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://"+string(c)+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, response.Status, answer)
	}
	return answer, err
}

// call performs an operation.
func call[R, A any](ctx context.Context, c console, op string, args A) (R, error) {
	var answer struct{ Result R }
	text, err := json.Marshal(args)
	if err == nil {
		text, err = c.request(ctx, http.MethodPost, "/api/"+op, text)
	}
	if err == nil {
		err = json.Unmarshal(text, &answer)
	}
	return answer.Result, err
}

// metrics returns each metric, summed over its labels.
func (c console) metrics(ctx context.Context) (map[string]float64, error) {
	page, err := c.request(ctx, http.MethodGet, "/metrics", nil)
	sums := map[string]float64{}
	for line := range strings.Lines(string(page)) {
		if words := strings.Fields(line); len(words) == 2 {
			name, _, _ := strings.Cut(words[0], "{")
			value, _ := strconv.ParseFloat(words[1], 64) // one that is missing fails its check
			sums[name] += value
		}
	}
	return sums, err
}
