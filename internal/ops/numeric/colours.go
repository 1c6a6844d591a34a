package numeric

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
)

func colours() row.Table {
	return row.Table{
		"RGBToHSV":         composite(rgbToHSV),
		"HSVToRGB":         composite(hsvToRGB),
		"AdjustHue":        adjustment(adjustHue),
		"AdjustSaturation": adjustment(adjustSaturation),
		"AdjustContrastv2": adjustment(adjustContrast),
	}
}

func threeChannels(x expr) (first, second, third expr) {
	require(x.dim(-1) == 3, "a colour must have 3 channels, but the shape is %v", x.Shape())
	return x.at(x.last(), 0), x.at(x.last(), 1), x.at(x.last(), 2)
}

// hexcone describes colours by their hue in [0, 1), their largest channel, and how far the smallest lies below it.
type hexcone struct{ hue, value, chroma expr }

func hexconeOf(rgb expr) hexcone {
	red, green, blue := threeChannels(rgb)
	value := red.max(green).max(blue)
	chroma := value.sub(red.min(green).min(blue))
	sixths := where(red.eq(value), green.sub(blue).div(chroma),
		where(green.eq(value), blue.sub(red).div(chroma).add(2), red.sub(green).div(chroma).add(4)))
	hue := where(chroma.gt(0), sixths.mul(1.0/6), 0)
	return hexcone{hue: where(hue.lt(0), hue.add(1), hue), value: value, chroma: chroma}
}

func (c hexcone) saturation() expr { return where(c.value.gt(0), c.chroma.div(c.value), 0) }

func (c hexcone) rgb() expr {
	away := func(centre int) expr { return c.hue.mul(6).sub(centre).abs() }
	channel := func(lack expr) expr { return c.value.sub(c.chroma.mul(lack.clamp(0, 1))) }
	return stack(c.hue.Rank(), channel(away(3).neg().add(2)), channel(away(2).sub(1)), channel(away(4).sub(1)))
}

func rgbToHSV(x expr) expr {
	c := hexconeOf(x)
	return stack(x.last(), c.hue, c.saturation(), c.value)
}

func hsvToRGB(x expr) expr {
	hue, saturation, value := threeChannels(x)
	return hexcone{hue: hue, value: value, chroma: saturation.mul(value)}.rgb()
}

// adjustment defines an op that changes images by a scalar amount.
func adjustment(adjust func(x, amount expr) expr) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		x := rankedAtLeast(b, n, 0, 3)
		return adjust(x.widen(), scalar(b, n, 1)).to(x.DType())
	}
	return row.Row{Lower: single(lower), Infer: row.SameShape}
}

func adjustHue(x, turn expr) expr {
	c := hexconeOf(x)
	c.hue = c.hue.add(turn)
	c.hue = c.hue.sub(c.hue.floor())
	return c.rgb()
}

func adjustSaturation(x, factor expr) expr {
	c := hexconeOf(x)
	c.chroma = c.saturation().mul(factor).clamp(0, 1).mul(c.value)
	return c.rgb()
}

func adjustContrast(x, factor expr) expr {
	pixels := []int{x.last() - 2, x.last() - 1}
	return lerp(mean(x, pixels...).reshape(reducedShape(x.Shape(), pixels, true)...), x, factor)
}
