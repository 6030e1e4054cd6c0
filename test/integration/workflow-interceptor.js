import { proxySinks } from '@temporalio/workflow';

const { audit } = proxySinks();

export const interceptors = () => ({
  outbound: [
    {
      scheduleActivity(input, next) {
        audit.scheduled(input.activityType);
        return next(input);
      },
    },
  ],
});
