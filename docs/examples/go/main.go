// An agent that counts the words of a context's "text", and writes the count back as "words".
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/status"

	pb "example.com/counter/gen/waypostv1"
)

type counter struct {
	tasks    pb.TaskServiceClient
	contexts pb.ContextServiceClient
}

func main() {
	key, err := LoadKey(os.Getenv("WAYPOST_KEY_FILE"))
	if err != nil {
		log.Fatalf("WAYPOST_KEY_FILE: %v", err)
	}
	address := os.Getenv("WAYPOST_ADDRESS")
	if address == "" {
		address = "127.0.0.1:50051"
	}
	conn, err := key.Dial(address)
	if err != nil {
		log.Fatal(err)
	}
	agent := counter{pb.NewTaskServiceClient(conn), pb.NewContextServiceClient(conn)}
	log.Fatal(Serve(conn, key, 4, agent.work))
}

// work ends the attempt with an output or a failure.
func (c counter) work(ctx context.Context, task *pb.Delivery) {
	end := &pb.ReportTaskRequest{TaskId: task.TaskId, Attempt: task.Attempt}
	if output, err := c.count(ctx, task); err != nil {
		end.Report = &pb.ReportTaskRequest_Fail{Fail: &pb.Failure{Message: err.Error()}}
	} else {
		end.Report = &pb.ReportTaskRequest_Complete{Complete: &pb.Completion{Output: output}}
	}
	// An attempt that is never ended would hold its task until the deadline. Exiting frees it.
	if _, err := c.tasks.ReportTask(ctx, end); err != nil && ctx.Err() == nil && reason(err) != "LEASE_LOST" {
		log.Fatalf("task %s: %v", task.TaskId, err)
	}
}

func (c counter) count(ctx context.Context, task *pb.Delivery) ([]byte, error) {
	data, version := task.Input, task.ContextVersion
	for {
		var document struct{ Text *string }
		if task.ContextId == "" || json.Unmarshal(data, &document) != nil || document.Text == nil {
			return nil, errors.New("the task needs a context with a text")
		}
		if err := c.progress(ctx, task, fmt.Sprintf("counting version %d", version)); err != nil {
			return nil, err
		}
		words := len(strings.Fields(*document.Text))
		written, err := c.contexts.PatchContext(ctx, &pb.PatchContextRequest{
			ContextId: task.ContextId,
			Version:   &version,
			Patch:     fmt.Appendf(nil, `{"words": %d}`, words),
		})
		if err == nil {
			output := fmt.Appendf(nil, `{"words": %d, "version": %d}`, words, written.Version)
			return output, c.progress(ctx, task, fmt.Sprintf("wrote version %d", written.Version))
		}
		if why := reason(err); why != "STALE_VERSION" && why != "VERSION_CONFLICT" {
			return nil, err
		}
		// Someone else wrote first, so count what they wrote.
		latest, err := c.contexts.GetContext(ctx, &pb.GetContextRequest{ContextId: task.ContextId})
		if err != nil {
			return nil, err
		}
		data, version = latest.Data, latest.Version
	}
}

func (c counter) progress(ctx context.Context, task *pb.Delivery, text string) error {
	message := &pb.Message{Parts: []*pb.Part{{Content: &pb.Part_Text{Text: text}}}}
	_, err := c.tasks.ReportTask(ctx, &pb.ReportTaskRequest{
		TaskId:  task.TaskId,
		Attempt: task.Attempt,
		Report:  &pb.ReportTaskRequest_Progress{Progress: message},
	})
	return err
}

// reason returns the broker's word for a refusal, or "" for any other error.
func reason(err error) string {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.Domain == "waypost" {
			return info.Reason
		}
	}
	return ""
}
