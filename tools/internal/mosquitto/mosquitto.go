// Package mosquitto runs a real broker on loopback for a tool, and is the
// tool's own end of the conversation. Close ends all that it has started.
package mosquitto

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/sluice/sluice/tools/internal/appliance"
)

// Broker is a running Mosquitto that queues without limit.
type Broker struct {
	// URL is what a connection names it by.
	URL     string
	cmd     *exec.Cmd
	clients []paho.Client
}

// Start starts a broker with its configuration in dir. It lets a subscriber have
// inFlight messages unacknowledged.
func Start(dir string, inFlight int) (*Broker, error) {
	binary, err := exec.LookPath("mosquitto")
	if err != nil {
		if binary, err = exec.LookPath("/usr/sbin/mosquitto"); err != nil {
			return nil, errors.New("this needs the package mosquitto")
		}
	}
	address, err := appliance.FreeAddress()
	if err != nil {
		return nil, err
	}
	_, port, _ := strings.Cut(address, ":")
	config := filepath.Join(dir, "mosquitto.conf")
	text := fmt.Sprintf("listener %s 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\nmax_inflight_messages %d\nset_tcp_nodelay true\n", port, inFlight)
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		return nil, err
	}
	b := &Broker{URL: "mqtt://" + address, cmd: exec.Command(binary, "-c", config)}
	if err := b.cmd.Start(); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			return b, conn.Close()
		}
	}
	b.Close()
	return nil, errors.New("mosquitto does not listen")
}

// Close ends the broker and the clients.
func (b *Broker) Close() {
	for _, c := range b.clients {
		c.Disconnect(0)
	}
	_ = b.cmd.Process.Kill() // it may have ended already
	_ = b.cmd.Wait()
}

// Connect connects a client.
func (b *Broker) Connect() (paho.Client, error) {
	c := paho.NewClient(paho.NewClientOptions().AddBroker(b.URL).SetAutoReconnect(false).SetKeepAlive(0))
	b.clients = append(b.clients, c)
	return c, Wait(c.Connect())
}

// Listen passes on the messages of a topic filter, in order, at QoS 1.
func (b *Broker) Listen(filter string, got func(topic string, body []byte)) error {
	c, err := b.Connect()
	if err != nil {
		return err
	}
	return Wait(c.Subscribe(filter, 1, func(_ paho.Client, m paho.Message) { got(m.Topic(), m.Payload()) }))
}

// Flood publishes count messages at QoS 1, and at most ahead more than have arrived.
func (b *Broker) Flood(count, ahead int64, arrived func() int64, message func(n int64) (topic string, body []byte)) error {
	c, err := b.Connect()
	if err != nil {
		return err
	}
	var last paho.Token
	for n := range count {
		if n%100 == 0 {
			if err := appliance.Await(n-ahead, arrived); err != nil {
				return err
			}
		}
		topic, body := message(n)
		last = c.Publish(topic, 1, false, body)
	}
	return Wait(last)
}

// Wait waits for the broker's answer.
func Wait(t paho.Token) error {
	if !t.WaitTimeout(time.Minute) {
		return errors.New("the broker does not answer")
	}
	return t.Error()
}
