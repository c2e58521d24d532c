// Command kitchen is an MCP server in Go. With libtrunnion installed:
//
//	go build && ./kitchen [-http 127.0.0.1:8000]
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"example.com/kitchen/trunnion"
)

var scaleTool = trunnion.Tool{
	Name:        "scale",
	Description: "Scale an amount for four people to another number of people.",
	InputSchema: json.RawMessage(`{"type": "object", "required": ["grams", "people"],
		"properties": {"grams": {"type": "number"}, "people": {"type": "number"}}}`),
}

type scaleArgs struct {
	Grams  float64 `json:"grams"`
	People float64 `json:"people"`
}

func scale(_ context.Context, _ *trunnion.Call, args scaleArgs) (any, error) {
	if args.People <= 0 {
		return nil, trunnion.ToolError("Somebody has to eat it.")
	}
	return map[string]float64{"grams": args.Grams * args.People / 4}, nil
}

var orderTool = trunnion.Tool{
	Name:        "order",
	Description: "Order a dish, after asking how many.",
	InputSchema: json.RawMessage(`{"type": "object", "required": ["dish"], "properties": {"dish": {"type": "string"}}}`),
}

type orderArgs struct {
	Dish string `json:"dish"`
}

// After its question, this starts again from the top.
func order(_ context.Context, call *trunnion.Call, args orderArgs) (any, error) {
	form := json.RawMessage(`{"type": "object", "required": ["portions"],
		"properties": {"portions": {"type": "integer", "minimum": 1}}}`)
	var answer struct {
		Portions int `json:"portions"`
	}
	accepted, err := call.Elicit(fmt.Sprintf("How many portions of %s?", args.Dish), form, &answer)
	if err != nil {
		return nil, err
	}
	if !accepted {
		return "Nothing was ordered.", nil
	}
	return fmt.Sprintf("Ordered %d × %s.", answer.Portions, args.Dish), nil
}

var cookTool = trunnion.Tool{
	Name:        "cook",
	Description: "Cook in stages, each for its number of seconds.",
	InputSchema: json.RawMessage(`{"type": "object", "required": ["stages"], "properties":
		{"stages": {"type": "array", "items": {"type": "number", "minimum": 0, "maximum": 86400}}}}`),
	Task:        true,
	Restartable: true,
}

type cookArgs struct {
	Stages []float64 `json:"stages"`
}

// As a task this outlives the process: after a restart, the stages that were stored are skipped.
func cook(ctx context.Context, call *trunnion.Call, args cookArgs) (any, error) {
	total := 0.0
	for i, seconds := range args.Stages {
		stage := fmt.Sprintf("stage %d", i+1)
		call.SetStatus(stage)
		took, err := trunnion.Step(call, stage, func() (float64, error) {
			return seconds, simmer(ctx, stage, seconds)
		})
		if err != nil {
			return nil, err
		}
		total += took
		call.Progress(float64(i+1), float64(len(args.Stages)), stage+" is done")
	}
	return fmt.Sprintf("Cooked for %g seconds.", total), nil
}

func simmer(ctx context.Context, stage string, seconds float64) error {
	log.Printf("%s began", stage)
	timer := time.NewTimer(time.Duration(seconds * float64(time.Second)))
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		log.Printf("%s ended early: %v", stage, ctx.Err())
		return ctx.Err()
	}
}

func run(address string) error {
	server, err := trunnion.NewServer(map[string]any{"name": "kitchen"})
	if err != nil {
		return err
	}
	defer server.Close()
	if err := trunnion.AddTool(server, scaleTool, scale); err != nil {
		return err
	}
	if err := trunnion.AddTool(server, orderTool, order); err != nil {
		return err
	}
	if err := trunnion.AddTool(server, cookTool, cook); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if address == "" {
		return server.ServeStdio(ctx)
	}
	return server.ListenAndServe(ctx, address)
}

func main() {
	address := flag.String("http", "", "serve HTTP at this address, in place of stdio")
	flag.Parse()
	log.SetFlags(0)
	if err := run(*address); err != nil {
		log.Fatal(err)
	}
}
