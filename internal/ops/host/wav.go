package host

import (
	"encoding/binary"
	"math"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// TensorFlow reads and writes only 16-bit PCM.
const (
	wavPCM         = 1
	wavSampleBytes = 2
	wavFullScale   = 1 << 15
	wavFormatBytes = 16
	wavChunkHeader = 8
	wavFileHeader  = 12
)

// readWav returns a file's interleaved samples.
func readWav(file string) (samples []byte, channels, rate int) {
	if len(file) < wavFileHeader || !strings.HasPrefix(file, "RIFF") || file[8:wavFileHeader] != "WAVE" {
		diag.Throwf("the audio is not a WAV file: it starts with %.16q", file)
	}
	order := binary.LittleEndian
	for rest := bytesOfString(file[wavFileHeader:]); len(rest) >= wavChunkHeader; {
		kind, size, body := string(rest[:4]), int(order.Uint32(rest[4:])), rest[wavChunkHeader:]
		if size < 0 || size > len(body) {
			diag.Throwf("the WAV file is cut short: its %q chunk has %d of %d bytes", kind, len(body), size)
		}
		switch kind {
		case "fmt ":
			ensure(size >= wavFormatBytes, "the WAV file's format chunk is too short")
			encoding, frameBytes, bits := order.Uint16(body), int(order.Uint16(body[12:])), order.Uint16(body[14:])
			if encoding != wavPCM || bits != 8*wavSampleBytes {
				diag.Throw(diag.Errorf("the WAV file has %d-bit samples in encoding %d", bits, encoding).
					WithHint("convert it to 16-bit PCM"))
			}
			channels, rate = int(order.Uint16(body[2:])), int(order.Uint32(body[4:]))
			ensure(channels > 0 && frameBytes == channels*wavSampleBytes,
				"the WAV file has %d channels in frames of %d bytes", channels, frameBytes)
		case "data":
			ensure(channels > 0, "the WAV file has no format chunk before its data")
			return body[:size], channels, rate
		}
		rest = body[min(size+size%2, len(body)):]
	}
	diag.Throwf("the WAV file has no data chunk")
	return nil, 0, 0
}

func decodeWav(c *row.Call) []row.Value {
	samples, stored, rate := readWav(stringIn(c, 0, "contents"))
	available := len(samples) / (stored * wavSampleBytes)
	frames, channels := firstKnown(c.Int("desired_samples"), available), firstKnown(c.Int("desired_channels"), stored)
	audio := allocate[float32](frames, channels)
	for channel := range channels { // extra channels repeat the last one
		from, to := min(channel, stored-1)*wavSampleBytes, channel
		for range min(frames, available) {
			audio[to] = float32(int16(binary.LittleEndian.Uint16(samples[from:]))) * (1.0 / wavFullScale)
			from, to = from+stored*wavSampleBytes, to+channels
		}
	}
	return []row.Value{tensor.Of(audio, frames, channels), tensors.Scalar(int32(rate))}
}

func inferDecodeWav(n *row.Inference) {
	n.SetShape(0, max(n.Int("desired_samples"), unknown), max(n.Int("desired_channels"), unknown))
	n.SetShape(1)
}

func encodeWav(c *row.Call) []row.Value {
	audio, rate := tensors.Data[float32](rankedIn(c, 0, "audio", 2)), intIn(c, 1, "sample_rate")
	channels, dataBytes := c.In(0).Shape()[1], len(audio)*wavSampleBytes
	ensure(rate > 0, "sample_rate must be positive, but is %d", rate)
	ensure(0 < channels && channels <= math.MaxInt16, "a WAV file can't have %d channels", channels)
	checkTextSize(dataBytes)
	var file []byte
	put := func(tag string, size int, values ...int) {
		file = append(file, tag...)
		for _, value := range values {
			file = binary.LittleEndian.AppendUint32(file, uint32(value))[:len(file)+size]
		}
	}
	put("RIFF", 4, len("WAVE")+2*wavChunkHeader+wavFormatBytes+dataBytes)
	put("WAVEfmt ", 4, wavFormatBytes)
	put("", 2, wavPCM, channels)
	put("", 4, rate, rate*channels*wavSampleBytes)
	put("", 2, channels*wavSampleBytes, 8*wavSampleBytes)
	put("data", 4, dataBytes)
	for _, value := range audio {
		scaled := min(max(math.Round(float64(value)*wavFullScale), math.MinInt16), math.MaxInt16)
		file = binary.LittleEndian.AppendUint16(file, uint16(tensors.FloatToInt(scaled, tensor.Int16)))
	}
	return []row.Value{tensors.Scalar(stringOfBytes(file))}
}
