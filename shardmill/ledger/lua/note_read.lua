-- Stores what a replacement's batch has read (ARGV[3]), unless the batch has been closed or abandoned.
if redis.call('HEXISTS', keys.batch .. args.batch, 'spec') == 1 then
  redis.call('HSET', keys.replacement_reads, args.batch, ARGV[3])
end
