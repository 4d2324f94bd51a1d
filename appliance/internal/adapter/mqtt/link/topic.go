package link

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// CheckTopic says why a broker would hang up on a publication to this topic.
func CheckTopic(topic string) error {
	if strings.ContainsAny(topic, "+#") {
		return errors.New("a topic to send to cannot hold the wildcards + and #")
	}
	return checkText(topic)
}

// CheckFilter says what is wrong with a topic filter.
func CheckFilter(filter string) error {
	if group, ok := strings.CutPrefix(filter, "$share/"); ok && !strings.Contains(strings.TrimSuffix(group, "/"), "/") {
		return errors.New("a shared subscription is written $share/GROUP/FILTER")
	}
	for rest, more := filter, true; more; {
		var level string
		level, rest, more = strings.Cut(rest, "/")
		if len(level) > 1 && strings.ContainsAny(level, "+#") || level == "#" && more {
			return errors.New("+ stands for one whole level, and # for all the last ones")
		}
	}
	return checkText(filter)
}

func checkText(topic string) error {
	const maxLevels = 200 // Mosquitto's
	switch {
	case topic == "":
		return errors.New("a topic cannot be empty")
	case len(topic) > 65535 || strings.Count(topic, "/") >= maxLevels:
		return fmt.Errorf("a topic has at most 65535 bytes and %d levels", maxLevels)
	case !utf8.ValidString(topic):
		return errors.New("a topic must be UTF-8")
	}
	for _, r := range topic {
		if (r < ' ' || r > '~') && (unicode.IsControl(r) || unicode.Is(unicode.Noncharacter_Code_Point, r)) {
			return fmt.Errorf("a topic cannot hold the character %U", r)
		}
	}
	return nil
}

// Match reports whether a subscription to the filter gets the topic's messages.
func Match(filter, topic string) bool {
	if group, ok := strings.CutPrefix(filter, "$share/"); ok {
		_, filter, _ = strings.Cut(group, "/")
	} else {
		filter = strings.TrimPrefix(filter, "$queue/")
	}
	if strings.HasPrefix(topic, "$") && !strings.HasPrefix(filter, "$") {
		return false
	}
	for filter != topic && filter != "#" {
		want, filterRest, moreFilter := strings.Cut(filter, "/")
		level, topicRest, moreTopic := strings.Cut(topic, "/")
		if want != "+" && want != level {
			return false
		}
		if !moreFilter || !moreTopic {
			return moreFilter == moreTopic || filterRest == "#"
		}
		filter, topic = filterRest, topicRest
	}
	return true
}
