package main

import (
	"context"
	"fmt"
	"log"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	pb "example.com/counter/gen/waypostv1"
)

// Serve runs work for each delivery, up to concurrency at a time, until the session ends.
// The context that work gets is cancelled if the broker recalls the attempt.
func Serve(conn *grpc.ClientConn, key *Key, concurrency uint32, work func(context.Context, *pb.Delivery)) error {
	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	stream, err := pb.NewSessionServiceClient(conn).Session(ctx)
	if err != nil {
		return err
	}
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	welcome := first.GetWelcome()
	heartbeat := time.Duration(welcome.GetHeartbeatSeconds() * float64(time.Second))
	silence := time.AfterFunc(3*heartbeat, hangUp)
	defer silence.Stop()

	// Frames must leave in the order of their numbers.
	var sending sync.Mutex
	var number uint64
	send := func(batch *pb.ClientBatch) {
		sending.Lock()
		defer sending.Unlock()
		number++
		frame := &pb.ClientFrame{}
		var err error
		if frame.Body, err = proto.Marshal(batch); err == nil {
			frame.Signature, err = key.Sign(framePayload(welcome.Challenge, number, frame.Body))
		}
		if err != nil {
			log.Print(err)
			hangUp()
			return
		}
		_ = stream.Send(frame) // If the stream has ended, Recv says why.
	}
	askFor := func(agentType string, credit uint32) {
		send(&pb.ClientBatch{Workers: []*pb.WorkerUpdate{{AgentType: agentType, Credit: credit}}})
	}

	send(&pb.ClientBatch{Hello: &pb.Hello{KeyId: key.ID}})
	go func() {
		for ctx.Err() == nil {
			time.Sleep(heartbeat / 2)
			send(&pb.ClientBatch{})
		}
	}()

	var running sync.Map // From attempt to context.CancelFunc.
	type attempt struct {
		taskID string
		number int32
	}
	for {
		frame, err := stream.Recv()
		if err != nil {
			return fmt.Errorf("the session ended: %w", err)
		}
		silence.Reset(3 * heartbeat)
		if frame.Principal != "" {
			log.Printf("serving as %s", frame.Principal)
			askFor(frame.Principal, concurrency)
		}
		for _, task := range frame.Deliveries {
			send(&pb.ClientBatch{Acknowledged: task.Number})
			taskCtx, cancel := context.WithCancel(ctx)
			running.Store(attempt{task.TaskId, task.Attempt}, cancel)
			go func(task *pb.Delivery) {
				defer cancel()
				work(taskCtx, task)
				running.Delete(attempt{task.TaskId, task.Attempt})
				askFor(task.AgentType, 1)
			}(task)
		}
		for _, recall := range frame.Recalls {
			if cancel, ok := running.Load(attempt{recall.TaskId, recall.Attempt}); ok {
				cancel.(context.CancelFunc)()
			}
		}
	}
}
