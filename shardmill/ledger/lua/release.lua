-- Gives a batch back unfinished, with a due time that doubles with each hold. Only its holder can.
local batch = keys.batch .. args.batch
local state = redis.call('HMGET', batch, 'status', 'holder', 'problem', 'lane')
if state[1] ~= 'running' or state[2] ~= args.holder then return end
local holds = redis.call('HINCRBY', batch, 'holds', 1)
local delay = math.floor(math.min(args.longest_delay, 125 * 2 ^ math.min(holds, 20)) * args.jitter)
redis.call('HSET', batch, 'status', args.status, 'since', now, 'due', now + delay)
redis.call('HSET', batch, 'kind', args.kind, 'problem', args.problem)
if #ARGV[3] > 0 then redis.call('HSET', batch, 'done', ARGV[3], 'written_to', args.written) end
if args.kind == 'died' then redis.call('HINCRBY', batch, 'deaths', 1) end
if args.report and state[3] ~= args.problem then record(state[4], args.report) end
redis.call('PUBLISH', keys.wake, '')
