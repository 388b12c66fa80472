-- Lists a worker as present for so many milliseconds, and drops the entries of those that have gone.
-- An entry that lasts longer than any new one was made before the clock was stepped back.
for _, list in ipairs(args.lists) do
  redis.call('ZREMRANGEBYSCORE', list, '-inf', now)
  redis.call('ZREMRANGEBYSCORE', list, now + args.longest + 1, '+inf')
  redis.call('ZADD', list, now + args.milliseconds, args.worker)
end
