package main

import (
	"fmt"
	"testing"
	"time"

	"golang.org/x/sys/windows/svc"
)

func TestOnlyAShutdownStopsPods(t *testing.T) {
	for command, want := range map[svc.Cmd]string{svc.PreShutdown: "[pods agent]", svc.Stop: "[agent]"} {
		var stopped []string
		s := newService(func(s *service) error {
			s.delays <- delay{time.Minute, func() { stopped = append(stopped, "pods") }}
			<-s.stop
			stopped = append(stopped, "agent")
			return nil
		})
		requests, states := make(chan svc.ChangeRequest), make(chan svc.Status, 8)
		go func() {
			for (<-states).Accepts&svc.AcceptPreShutdown == 0 {
				continue
			}
			requests <- svc.ChangeRequest{Cmd: command}
		}()
		if _, code := s.Execute([]string{"kernlet"}, requests, states); code != 0 || fmt.Sprint(stopped) != want {
			t.Errorf("command %d: exit code %d after stopping %v", command, code, stopped)
		}
	}
}
