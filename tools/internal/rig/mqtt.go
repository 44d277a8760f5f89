package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"

	"github.com/weirmq/weirmq/tools/internal/port"
)

// NewMosquitto prepares Debian's mosquitto, with its data in dir and no bound on a subscriber's backlog.
func NewMosquitto(dir string) (*Broker, error) {
	const program = "/usr/sbin/mosquitto"
	b, config := &Broker{dir: dir}, filepath.Join(dir, "mosquitto.conf")
	_, search := exec.LookPath(program)
	if err := errors.Join(Missing(search, "mosquitto", "apt-get install --no-install-recommends mosquitto"), port.Reserve(&b.MQTT)); err != nil {
		return nil, err
	}
	self, err := user.Current()
	if err != nil {
		return nil, err
	}
	b.command = []string{program, "-c", config}
	return b, os.WriteFile(config, fmt.Appendf(nil, `listener %s 127.0.0.1
allow_anonymous true
persistence true
persistence_location %s/
max_queued_messages 0
max_inflight_messages 100
set_tcp_nodelay true
user %s
`, b.MQTT[len("127.0.0.1:"):], dir, self.Username), 0o644)
}

// NewActiveMQWithMQTT is NewActiveMQ with an MQTT connector as well, whose jars Debian keeps apart.
func NewActiveMQWithMQTT(dir, policy string) (*Broker, error) {
	lib := filepath.Join(dir, "lib")
	var addr string
	err := errors.Join(os.MkdirAll(lib, 0o755), port.Reserve(&addr))
	for _, name := range []string{"mqtt-client.jar", "hawtdispatch.jar", "hawtdispatch-transport.jar"} {
		jar, search := os.ReadFile(filepath.Join("/usr/share/java", name))
		err = errors.Join(err, Missing(search, name, "apt-get install libmqtt-client-java"), os.WriteFile(filepath.Join(lib, name), jar, 0o644))
	}
	if err != nil {
		return nil, err
	}
	b, err := newActiveMQ(dir, policy, fmt.Sprintf(`<transportConnector name="mqtt" uri="mqtt://%s?maximumConnections=20000"/>`, addr))
	if err == nil {
		b.MQTT = addr
	}
	return b, err
}
