package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/weirmq/weirmq/segment"
)

// The storage formats that this release reads and writes. A store starts with
// the first, and head says which it has come to need.
const (
	firstFormat  = 1
	newestFormat = 2
)

const (
	formatMagic     = "WMQF"
	headMagic       = "WMQH"
	checkpointMagic = "WMQC"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// firstLine's checksum covers the version too, which tells a newer format from a flipped bit.
func firstLine(magic string, version int, payload []byte) []byte {
	line := fmt.Appendf(nil, "%s %d", magic, version)
	return fmt.Appendf(line, " %08x\n", crc32.Update(crc32.Checksum(line, castagnoli), castagnoli, payload))
}

func wrap(magic string, format int, payload []byte) []byte {
	return append(firstLine(magic, format, payload), payload...)
}

func unwrap(magic string, data []byte) ([]byte, error) {
	line, payload, _ := bytes.Cut(data, []byte("\n"))
	var version int
	if _, err := fmt.Sscanf(string(line), magic+" %d", &version); err != nil {
		return nil, fmt.Errorf("it does not start with %s and a version", magic)
	}
	if !bytes.HasPrefix(data, firstLine(magic, version, payload)) {
		return nil, errors.New("its checksum does not match")
	}
	return payload, checkFormat(version)
}

func checkFormat(version int) error {
	if version > newestFormat {
		return fmt.Errorf("%w: it needs format %d, and this release reads format %d", segment.ErrNewerFormat, version, newestFormat)
	}
	return nil
}

func wrapJSON(magic string, format int, value any) []byte {
	payload, _ := json.Marshal(value) // our values are plain strings and numbers
	return wrap(magic, format, append(payload, '\n'))
}

func unwrapJSON(magic string, data []byte, values ...any) error {
	payload, err := unwrap(magic, data)
	for _, value := range values {
		if err == nil {
			err = json.Unmarshal(payload, value)
		}
	}
	return err
}
