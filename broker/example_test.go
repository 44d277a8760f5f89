package broker_test

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"net"
	"strings"

	"github.com/weirmq/weirmq/broker"
)

// A broker for a test: in memory, on free ports. Any STOMP or JMS client can connect to it.
func Example() {
	b, err := broker.Start(context.Background(), broker.Options{StoreURL: "mem://", FreePorts: true})
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()

	conn, err := net.Dial("tcp", b.STOMPAddr())
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn,
		"CONNECT\naccept-version:1.2\nhost:localhost\n\n\x00",
		"SEND\ndestination:/queue/orders\npersistent:true\n\nhello\x00",
		"SUBSCRIBE\nid:1\ndestination:/queue/orders\n\n\x00")

	frames := bufio.NewReader(conn)
	for {
		frame, err := frames.ReadString(0)
		if err != nil {
			log.Fatal(err)
		}
		if head, body, _ := strings.Cut(strings.Trim(frame, "\n\x00"), "\n\n"); strings.HasPrefix(head, "MESSAGE") {
			fmt.Println(body)
			break
		}
	}
	// Output: hello
}
