package server

import (
	"net/http"
	"net/http/pprof"
)

func (s *Server) routeDebugging() {
	route := func(enabled bool, setting string, h handler, patterns ...string) {
		if !enabled {
			h = func(http.ResponseWriter, *http.Request) error {
				return refuse(http.StatusMethodNotAllowed, "this endpoint is turned off by server.%s", setting)
			}
		}
		for _, pattern := range patterns {
			s.mux.Handle(pattern, h)
		}
	}
	debugging := func(h handler, patterns ...string) { route(s.options.Debugging, "debugging_handlers", h, patterns...) }
	upgrades := func(prefix, suffix string) (patterns []string) {
		for _, method := range []string{"GET ", "POST "} {
			pod := method + prefix + "/{namespace}/{pod}"
			patterns = append(patterns, pod+suffix, pod+"/{uid}"+suffix)
		}
		return patterns
	}
	debugging(s.containerLogs, "GET /containerLogs/{namespace}/{pod}/{container}")
	debugging(s.exec, upgrades("/exec", "/{container}")...)
	debugging(s.attach, upgrades("/attach", "/{container}")...)
	debugging(s.portForward, upgrades("/portForward", "")...)
	debugging(s.run, "POST /run/{namespace}/{pod}/{container}", "POST /run/{namespace}/{pod}/{uid}/{container}")
	debugging(s.runningPods, "GET /runningpods", "GET /runningpods/{$}")
	debugging(s.checkpoint, "POST /checkpoint/{namespace}/{pod}/{container}")
	route(s.options.Debugging && s.options.SystemLogDir != "", "system_logs", s.systemLogs, "GET /logs/")
	route(s.options.Profiling, "profiling", profile, "/debug/pprof/{name...}")
}

func profile(w http.ResponseWriter, r *http.Request) error {
	switch r.PathValue("name") {
	case "profile":
		pprof.Profile(w, r)
	case "trace":
		pprof.Trace(w, r)
	case "symbol":
		pprof.Symbol(w, r)
	case "cmdline":
		pprof.Cmdline(w, r)
	default:
		pprof.Index(w, r)
	}
	return nil
}
