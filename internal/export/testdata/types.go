// This application uses each kind of field that an exported package has.
package main

import (
	"context"
	"fmt"

	"app/model"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	ctx, m := context.Background(), must(model.Load())
	defer m.Close()
	fmt.Println(m.ServingDefault(ctx, model.ServingDefaultInput{X: []float32{1, 1, 2, 2, 3, 3}}))
	_, err := m.ServingDefault(ctx, model.ServingDefaultInput{X: []float32{1, 1, 2}})
	fmt.Println(err)

	own, shared := must(m.Count(ctx, model.CountInput{Step: 5})), must(model.Count(ctx, model.CountInput{Step: 1}))
	must(0, m.Reset())
	fmt.Println(own, shared, must(m.Count(ctx, model.CountInput{Step: 2})), must(model.Count(ctx, model.CountInput{Step: 1})))

	words := model.LookupInput{Words: []string{"b", "z"}}
	before := must(m.Lookup(ctx, words))
	must(m.Insert(ctx, model.InsertInput{Word: "z", Id: 7}))
	fmt.Println(before, must(m.Lookup(ctx, words)))

	kinds := model.KindsInput{
		Grid: []int8{1, 2}, GridShape_2: []int{2, 1}, Half: []float32{0.5, 0.1}, Unranked: []complex64{1i},
	}
	fmt.Println(m.Kinds(ctx, kinds))
	kinds.GridShape = new(false)
	fmt.Println(must(m.Kinds(ctx, kinds)).GridShape)

	zero := []int32{0}
	out, err := m.Close_2(ctx, model.Close_2Input{
		X0: []int32{1}, InputIds: []int32{2}, InputIds_3: []int32{3}, Func: []int32{4}, X图像: []int32{5},
		Unnamed: zero, Unnamed_2: zero, Unnamed_3: zero, Unnamed_4: zero, InputIds_2: zero, Class: zero, Errno: zero,
	})
	fmt.Println(out.X0, out.InputIds, out.InputIds_3, out.Func, out.X图像, err)
}
